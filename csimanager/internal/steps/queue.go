package steps

import (
	"context"
	"errors"
	"runtime"
	"sync"

	"github.com/volclaim/volclaim/internal/limits"
	"github.com/volclaim/volclaim/structs"
)

// Queue proposes one entry at a time, with the commands that were added while the last was
// in flight. So a lone command waits for no timer, and entries grow with the load. T tells
// the caller's commands apart. A Queue is safe for concurrent use.
type Queue[T any] struct {
	added chan struct{}

	mu      sync.Mutex
	waiting []Step[T]
}

// Step is a command and, once that has ended, its result.
type Step[T any] struct {
	Of      T
	Command structs.Command
	Index   structs.Index
	Err     error
}

// Propose commits a command.
type Propose func(context.Context, structs.Command) (structs.Index, error)

// NewQueue returns a queue that sends nothing until it runs.
func NewQueue[T any]() *Queue[T] { return &Queue[T]{added: make(chan struct{}, 1)} }

// Add queues a command that [Fits]. It doesn't block.
func (q *Queue[T]) Add(of T, command structs.Command) {
	q.mu.Lock()
	q.waiting = append(q.waiting, Step[T]{Of: of, Command: command})
	q.mu.Unlock()
	select {
	case q.added <- struct{}{}:
	default:
	}
}

// Run proposes until ctx ends, and calls done with the steps of each entry.
func (q *Queue[T]) Run(ctx context.Context, propose Propose, done func([]Step[T])) {
	for ctx.Err() == nil {
		if next := q.take(); len(next) > 0 {
			send(ctx, propose, next)
			done(next)
			continue
		}
		select {
		case <-q.added:
			runtime.Gosched() // Those who are ready to run may have commands too.
		case <-ctx.Done():
		}
	}
}

func (q *Queue[T]) take() (next []Step[T]) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if n := limits.Steps; len(q.waiting) > n {
		next, q.waiting = q.waiting[:n:n], q.waiting[n:]
	} else {
		next, q.waiting = q.waiting, nil
	}
	return next
}

func send[T any](ctx context.Context, propose Propose, next []Step[T]) {
	commands := make([]structs.Command, len(next))
	for i := range next {
		commands[i] = next[i].Command
	}
	index, err := propose(ctx, Join(commands))
	alone := len(next) > 1 && ctx.Err() == nil && mayPassAlone(err)
	var singles sync.WaitGroup
	defer singles.Wait()
	for i := range next {
		if s := &next[i]; alone {
			singles.Go(func() { s.Index, s.Err = propose(ctx, s.Command) })
		} else {
			s.Index, s.Err = index, ErrorOf(i, err)
		}
	}
}

// mayPassAlone reports whether an entry's error may be due to the joining. A restore may have
// lowered the level, one step may be beyond a limit, and a host's own link may know neither
// the command nor its error. Each step may be repeated, as it is after any error.
func mayPassAlone(err error) bool {
	_, partly := errors.AsType[*structs.PartialError](err)
	return err != nil && !partly && !errors.Is(err, structs.ErrUnknownResult) && !errors.Is(err, context.DeadlineExceeded)
}
