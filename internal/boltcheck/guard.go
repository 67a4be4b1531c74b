package boltcheck

import (
	"io"
	"runtime/debug"
	"sync/atomic"
	"time"
)

// closeTimeout is how long a database that has panicked may take to close.
const closeTimeout = time.Second

// Guard runs the calls on one open database, whose file may be changed or cut under it.
// The zero value is ready, and safe for concurrent use.
type Guard struct {
	damage atomic.Pointer[error]
}

// Do turns a panic or a memory fault in use into a [*Damage]. From then on it returns
// that and calls nothing, since bbolt may have panicked with its locks held.
func (g *Guard) Do(use func() error) (err error) {
	if damage := g.damage.Load(); damage != nil {
		return *damage
	}
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = Damagef("%v", cause)
			g.damage.Store(new(err))
		}
	}()
	return use()
}

// Close closes the database. If a panic has left it locked, Close gives up and returns
// the damage, and the file stays open until the process ends.
func (g *Guard) Close(db io.Closer) error {
	damage := g.damage.Load()
	if damage == nil {
		return db.Close()
	}
	closed := make(chan error, 1)
	go func() { closed <- db.Close() }()
	select {
	case err := <-closed:
		return err
	case <-time.After(closeTimeout):
		return *damage
	}
}
