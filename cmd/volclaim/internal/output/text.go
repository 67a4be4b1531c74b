package output

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
)

// Printable escapes whatever could move a terminal's cursor.
func Printable(text string) string { return escape(text, "") }

func escape(text, except string) string {
	if !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' }) {
		return text
	}
	var b strings.Builder
	for _, r := range text {
		if r != utf8.RuneError && strconv.IsGraphic(r) || strings.ContainsRune(except, r) {
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		}
	}
	return b.String()
}

// PrintableLines is [Printable] for a message that may have several lines.
func PrintableLines(text string) string {
	lines := strings.Split(strings.TrimSpace(text), "\n")
	for i, line := range lines {
		lines[i] = Printable(strings.ReplaceAll(line, "\t", "  "))
	}
	return strings.Join(lines, "\n")
}

// PrintableWriter escapes what is written through it, apart from line ends and tabs. It is
// for writers such as a logger, which write whole lines.
type PrintableWriter struct{ To io.Writer }

func (p PrintableWriter) Write(text []byte) (int, error) {
	if _, err := io.WriteString(p.To, escape(string(text), "\n\t")); err != nil {
		return 0, err
	}
	return len(text), nil
}

// Notef writes one line to standard error.
func Notef(cmd *cobra.Command, format string, args ...any) {
	fmt.Fprintln(cmd.ErrOrStderr(), Printable(fmt.Sprintf(format, args...)))
}

// Warnf is [Notef] for a warning.
func Warnf(cmd *cobra.Command, format string, args ...any) { Notef(cmd, "warning: "+format, args...) }

// textIf returns text, or nothing.
func textIf(condition bool, text string) string {
	if condition {
		return text
	}
	return ""
}

// Plural spells a count with its noun, as in "1,000 nodes".
func Plural(n int, noun string) string {
	if n != 1 {
		noun += textIf(strings.HasSuffix(noun, "s"), "e") + "s"
	}
	return humanize.Comma(int64(n)) + " " + noun
}
