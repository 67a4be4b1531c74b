package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/hashicorp/go-hclog"
	"github.com/spf13/cobra"

	"github.com/volclaim/volclaim"
	"github.com/volclaim/volclaim/scheduler"
	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
	"github.com/volclaim/volclaim/transport"
)

// backend is a data directory or a cluster.
type backend interface {
	Propose(context.Context, structs.Command) (structs.Index, error)
	PlaceAll(context.Context, []structs.Request, scheduler.Options) ([]scheduler.Outcome, error)
	Snapshot(context.Context) (*state.Snapshot, error)
	SilentNodes(context.Context) ([]transport.SilentNode, error)
	Problems(context.Context) ([]structs.Problem, error)
	Close() error
}

// target holds the flags that say where the state is.
type target struct {
	dataDir string
	remote  remote
}

func (t *target) addFlags(cmd *cobra.Command) {
	t.addDataDirFlag(cmd)
	t.remote.addFlags(cmd)
	cmd.MarkFlagsMutuallyExclusive("data-dir", "address")
}

func (t *target) addDataDirFlag(cmd *cobra.Command) {
	cmd.Flags().StringVar(&t.dataDir, "data-dir", "", "keep the state in this `directory`")
}

// isNew reports whether there is no data directory yet, or just an empty one.
func (t *target) isNew() bool {
	entries, err := os.ReadDir(t.dataDir)
	return errors.Is(err, fs.ErrNotExist) || err == nil && len(entries) == 0
}

// open opens a state that exists. A data directory gets no controller, so nothing
// touches storage unless the command opens a site too. Its level stays as it is, so
// that a look with a newer build doesn't lock the older one out.
func (t *target) open(cmd *cobra.Command) (backend, error) {
	switch {
	case t.remote.given():
		return t.remote.dial(cmd)
	case t.dataDir == "":
		return nil, errors.New("say where the state is, with --data-dir or --address")
	case t.isNew():
		return nil, fmt.Errorf("%s holds no state; `volclaim place --data-dir` makes one", t.dataDir)
	}
	return openDataDir(cmd, t.dataDir, 1)
}

func openDataDir(cmd *cobra.Command, dir string, hold structs.Level) (*volclaim.Cluster, error) {
	return volclaim.Open(cmd.Context(), volclaim.Config{DataDir: dir, NoController: true, HoldLevel: hold, Logger: newLogger(cmd, hclog.Off)})
}

// local is a data directory, which may be a temporary one.
type local struct {
	*volclaim.Cluster
	dir       string
	temporary bool
}

// openChecked calls check with the local state, and opens that only if check
// agrees, so that bad input leaves no new directory behind.
func (t *target) openChecked(cmd *cobra.Command, check func(*state.Snapshot) error) (*local, error) {
	l, isNew := &local{dir: t.dataDir, temporary: t.dataDir == ""}, t.isNew()
	var err error
	if isNew {
		err = check(state.NewStore().Snapshot())
	}
	if err == nil && l.temporary {
		l.dir, err = makeTempDir()
	}
	if err != nil {
		return nil, err
	}
	if l.Cluster, err = openDataDir(cmd, l.dir, 0); err != nil {
		return nil, errors.Join(err, l.removeIfTemporary())
	}
	// Another call may have filled the directory since we looked.
	if s := l.Store().Snapshot(); !isNew || s.Index() > 0 {
		err = check(s)
	}
	if err != nil {
		return nil, errors.Join(err, l.Close())
	}
	return l, nil
}

func (l *local) Close() error { return errors.Join(l.Cluster.Close(), l.removeIfTemporary()) }

func (l *local) removeIfTemporary() error {
	if !l.temporary {
		return nil
	}
	// Removing a directory with a mount in it would empty the volume.
	if n, err := mountsUnder(l.dir); err != nil || n > 0 {
		return errors.Join(err, fmt.Errorf("%s is left, since it still holds %s", l.dir, plural(n, "mount")))
	}
	return os.RemoveAll(l.dir)
}

// await returns the first state that satisfies done, or the last that it saw with
// the context's error.
func await(ctx context.Context, b backend, done func(*state.Snapshot) bool) (last *state.Snapshot, err error) {
	if l, ok := b.(interface{ Store() *state.Store }); ok {
		_, err = l.Store().WaitFor(ctx, func(s *state.Snapshot) bool { last = s; return done(s) }, state.AnyTopic())
		return last, err
	}
	// Each look at a cluster fetches the whole state, so they get rarer.
	pauses := backoff.ExponentialBackOff{InitialInterval: 50 * time.Millisecond, Multiplier: 1.5, MaxInterval: 5 * time.Second}
	pauses.Reset()
	for {
		s, err := b.Snapshot(ctx)
		if err != nil {
			return last, err
		}
		if last = s; done(s) {
			return s, nil
		}
		select {
		case <-time.After(pauses.NextBackOff()):
		case <-ctx.Done():
			return s, context.Cause(ctx)
		}
	}
}
