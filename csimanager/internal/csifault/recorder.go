package csifault

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
)

// A Recorder keeps the calls of the proxies that share it, which should front the nodes of one plugin: it takes
// equal volume IDs for the same volume. The zero value is ready for use.
type Recorder struct {
	mu      sync.Mutex
	calls   []Call
	history []moment
	changed chan struct{}
}

// A moment is the start or end of a call. Checks go by their order, since clock readings can be equal.
type moment struct {
	call int
	end  bool
}

func (r *Recorder) begin(c Call) (index int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.calls = append(r.calls, c)
	r.note(moment{call: len(r.calls) - 1})
	return len(r.calls) - 1
}

// end keeps a call's first result.
func (r *Recorder) end(index int, code codes.Code, abandoned bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if c := &r.calls[index]; c.End.IsZero() {
		c.End, c.Code, c.Abandoned = time.Now(), code, abandoned
		r.note(moment{call: index, end: true})
	}
}

func (r *Recorder) setVolume(index int, id string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.calls[index].Volume = id
}

func (r *Recorder) note(m moment) {
	r.history = append(r.history, m)
	if r.changed != nil {
		close(r.changed)
		r.changed = nil
	}
}

// Calls returns the calls of the given methods, or of all if none is given, in the order of their arrival.
func (r *Recorder) Calls(methods ...Method) []Call {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(r.calls), func(c Call) bool {
		return len(methods) > 0 && !slices.Contains(methods, c.Method)
	})
}

// Wait returns the first call that has ended and that match accepts, as soon as there is one.
func (r *Recorder) Wait(ctx context.Context, match func(Call) bool) (Call, error) {
	for {
		r.mu.Lock()
		if r.changed == nil {
			r.changed = make(chan struct{})
		}
		changed := r.changed
		r.mu.Unlock()
		for _, c := range r.Calls() {
			if !c.End.IsZero() && match(c) {
				return c, nil
			}
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return Call{}, ctx.Err()
		}
	}
}

// String lists the calls about volumes, one on a line.
func (r *Recorder) String() string {
	var b strings.Builder
	for _, c := range r.Calls() {
		if c.Volume != "" || c.Name != "" {
			b.WriteString(c.String() + "\n")
		}
	}
	return b.String()
}
