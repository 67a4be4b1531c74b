package output

import (
	"cmp"
	"errors"

	"github.com/hashicorp/go-hclog"
	"github.com/spf13/cobra"
)

// LogLevel is the value of --log-level.
type LogLevel hclog.Level

// Type names the flag's value in the help.
func (*LogLevel) Type() string { return "level" }

func (l *LogLevel) String() string {
	if hclog.Level(*l) == hclog.NoLevel {
		return ""
	}
	return hclog.Level(*l).String()
}

// Set parses the flag.
func (l *LogLevel) Set(name string) error {
	if *l = LogLevel(hclog.LevelFromString(name)); hclog.Level(*l) == hclog.NoLevel {
		return errors.New("it is not trace, debug, info, warn, error or off")
	}
	return nil
}

// NewLogger logs at the level of --log-level, or else at the command's usual one.
func NewLogger(cmd *cobra.Command, usual hclog.Level) hclog.Logger {
	level := cmp.Or(hclog.LevelFromString(cmd.Flag("log-level").Value.String()), usual)
	return hclog.New(&hclog.LoggerOptions{Level: level, Output: cmd.ErrOrStderr()})
}
