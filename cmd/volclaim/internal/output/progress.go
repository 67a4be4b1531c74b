package output

import (
	"fmt"
	"os"
	"sync"

	"golang.org/x/term"
)

// Progress is one line on standard error that is drawn over and over. It shows
// only on a terminal, and is safe for concurrent use.
type Progress struct {
	mu          sync.Mutex
	verb        string
	done, total int
}

// StartProgress draws a line such as "mounting: 0 of 3".
func StartProgress(verb string, total int) *Progress {
	p := &Progress{verb: verb, total: total}
	p.Add(0)
	return p
}

// Add counts n more as done.
func (p *Progress) Add(n int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.done += n
	p.draw(fmt.Sprintf("%s: %d of %d", p.verb, p.done, p.total))
}

// End erases the line.
func (p *Progress) End() { p.draw("") }

func (p *Progress) draw(text string) {
	if p.total > 0 && term.IsTerminal(int(os.Stderr.Fd())) && os.Getenv("TERM") != "dumb" {
		fmt.Fprint(os.Stderr, "\r\x1b[K"+text)
	}
}
