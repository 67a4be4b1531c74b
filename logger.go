package volclaim

import (
	"context"
	"io"
	"log/slog"

	"github.com/hashicorp/go-hclog"
)

// NewLogger returns a logger that writes to one of log/slog, at that one's level.
// A sub-logger's name becomes the attribute "logger".
func NewLogger(to *slog.Logger) hclog.Logger {
	logger := hclog.NewInterceptLogger(&hclog.LoggerOptions{Level: hclog.Off, Output: io.Discard})
	logger.RegisterSink(slogSink{to})
	return logger
}

type slogSink struct{ to *slog.Logger }

func (s slogSink) Accept(name string, level hclog.Level, message string, args ...any) {
	if name != "" {
		args = append([]any{"logger", name}, args...)
	}
	// Both scales have even steps, from trace to error.
	s.to.Log(context.Background(), slog.Level(level-hclog.Info)*slog.LevelWarn, message, args...)
}
