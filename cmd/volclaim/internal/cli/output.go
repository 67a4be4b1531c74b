package cli

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
	"github.com/hashicorp/go-hclog"
	"github.com/spf13/cobra"
)

// printable escapes whatever could move a terminal's cursor.
func printable(text string) string {
	var b strings.Builder
	for _, r := range text {
		if r != utf8.RuneError && strconv.IsGraphic(r) {
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		}
	}
	return b.String()
}

// printableLines is printable for a message that may have several lines.
func printableLines(text string) string {
	lines := strings.Split(strings.TrimSpace(text), "\n")
	for i, line := range lines {
		lines[i] = printable(strings.ReplaceAll(line, "\t", "  "))
	}
	return strings.Join(lines, "\n")
}

// notef writes one line to standard error.
func notef(cmd *cobra.Command, format string, args ...any) {
	fmt.Fprintln(cmd.ErrOrStderr(), printable(fmt.Sprintf(format, args...)))
}

func warnf(cmd *cobra.Command, format string, args ...any) { notef(cmd, "warning: "+format, args...) }

func plural(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return humanize.Comma(int64(n)) + " " + noun
}

// logLevel is the value of --log-level.
type logLevel hclog.Level

func (*logLevel) Type() string { return "level" }

func (l *logLevel) String() string {
	if hclog.Level(*l) == hclog.NoLevel {
		return ""
	}
	return hclog.Level(*l).String()
}

func (l *logLevel) Set(name string) error {
	if *l = logLevel(hclog.LevelFromString(name)); hclog.Level(*l) == hclog.NoLevel {
		return errors.New("it is not trace, debug, info, warn, error or off")
	}
	return nil
}

// newLogger logs at the level of --log-level, or else at the command's usual one.
func newLogger(cmd *cobra.Command, usual hclog.Level) hclog.Logger {
	level := cmp.Or(hclog.LevelFromString(cmd.Flag("log-level").Value.String()), usual)
	return hclog.New(&hclog.LoggerOptions{Level: level, Output: cmd.ErrOrStderr()})
}
