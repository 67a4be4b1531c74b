package cli

import (
	"fmt"
	"os"
	"sync"

	"golang.org/x/term"
)

// progress is one line on standard error that is drawn over and over. It shows
// only on a terminal, and is safe for concurrent use.
type progress struct {
	mu          sync.Mutex
	verb        string
	done, total int
}

func startProgress(verb string, total int) *progress {
	p := &progress{verb: verb, total: total}
	p.add(0)
	return p
}

func (p *progress) add(n int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.done += n
	p.draw(fmt.Sprintf("%s: %d of %d", p.verb, p.done, p.total))
}

func (p *progress) end() { p.draw("") }

func (p *progress) draw(text string) {
	if p.total > 0 && term.IsTerminal(int(os.Stderr.Fd())) && os.Getenv("TERM") != "dumb" {
		fmt.Fprint(os.Stderr, "\r\x1b[K"+text)
	}
}
