package mountpoint

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/moby/sys/mountinfo"

	"github.com/volclaim/volclaim/csimanager/internal/mounter"
	"github.com/volclaim/volclaim/structs"
)

// Table is the part of the host's mount table that lies under one directory.
type Table struct {
	root string

	// reads counts the reads that have begun. Callers who wait for one share the
	// next, so probing every mount doesn't parse the table once for each.
	reads   atomic.Uint64
	reading sync.Mutex
	mounts  []*mountinfo.Info
	err     error

	mu      sync.Mutex
	touched map[string]chan struct{}
}

// NewTable returns the table of the mounts under root.
func NewTable(root string) *Table {
	return &Table{root: root, touched: make(map[string]chan struct{})}
}

func (t *Table) read() ([]*mountinfo.Info, error) {
	begun := t.reads.Load()
	t.reading.Lock()
	defer t.reading.Unlock()
	if t.reads.CompareAndSwap(begun, begun+1) {
		t.mounts, t.err = mountinfo.GetMounts(mountinfo.PrefixFilter(t.root))
	}
	return t.mounts, t.err
}

// Under lists the mount points at or under dir.
func (t *Table) Under(dir string) ([]string, error) {
	mounts, err := t.read()
	var points []string
	for _, m := range mounts {
		if m.Mountpoint == dir || strings.HasPrefix(m.Mountpoint, dir+"/") {
			points = append(points, m.Mountpoint)
		}
	}
	return points, err
}

// top returns the mount that a process finds at path. It reads twice before it
// gives up: before Linux 5.8, an unmount during a read can hide another line.
func (t *Table) top(path string) (*mountinfo.Info, error) {
	for range 2 {
		mounts, err := t.read()
		if err != nil {
			return nil, err
		}
		for _, m := range slices.Backward(mounts) {
			if m.Mountpoint == path {
				return m, nil
			}
		}
	}
	return nil, mounter.ErrGone
}

// Mount describes a mount that works.
type Mount struct {
	Block, ReadOnly bool
}

// Inspect makes the file system or device at path answer. If nothing is mounted
// there, the error is [mounter.ErrGone].
func (t *Table) Inspect(ctx context.Context, path string) (Mount, error) {
	entry, err := t.top(path)
	if err != nil {
		return Mount{}, err
	}
	m, err := touch(ctx, t, path, inspect)
	m.ReadOnly = m.ReadOnly || slices.Contains(strings.Split(entry.Options+","+entry.VFSOptions, ","), "ro")
	return m, err
}

// Space is the size of a volume, and what is taken of it.
type Space struct {
	Bytes, UsedBytes, FreeBytes    int64
	Inodes, UsedInodes, FreeInodes int64
}

// Measure returns the kernel's figures for the mount at path.
func (t *Table) Measure(ctx context.Context, path string) (Space, error) {
	if _, err := t.top(path); err != nil {
		return Space{}, err
	}
	return touch(ctx, t, path, measure)
}

// SetRoot gives the root of the file system at path an owner and a mode.
func (t *Table) SetRoot(ctx context.Context, path string, root *structs.RootAccess) error {
	_, err := touch(ctx, t, path, func(path string) (struct{}, error) { return struct{}{}, setRoot(path, root) })
	return err
}

// touch runs a system call that may never return, after the last one on its path.
func touch[T any](ctx context.Context, t *Table, path string, call func(path string) (T, error)) (T, error) {
	var result, none T
	var err error
	done := make(chan struct{})
	for {
		t.mu.Lock()
		awaited, busy := t.touched[path]
		if !busy {
			t.touched[path], awaited = done, done
			go func() {
				result, err = call(path)
				t.mu.Lock()
				defer t.mu.Unlock()
				delete(t.touched, path)
				close(done)
			}()
		}
		t.mu.Unlock()
		select {
		case <-awaited:
			if !busy {
				return result, err
			}
		case <-ctx.Done():
			return none, fmt.Errorf("it doesn't answer: %w", context.Cause(ctx))
		}
	}
}

// ErrHoldsData is the error of [Table.Remove] for what isn't empty.
var ErrHoldsData = errors.New("it is not empty")

// Remove removes the empty directory or file at path, if there is one. It fails if
// anything is mounted at or under path.
func (t *Table) Remove(path string) error {
	switch points, err := t.Under(path); {
	case err != nil:
		return err
	case len(points) > 0:
		return fmt.Errorf("%q is still mounted", points[0])
	}
	info, err := os.Lstat(path)
	if err == nil && !info.IsDir() && (!info.Mode().IsRegular() || info.Size() > 0) {
		return ErrHoldsData
	}
	// The kernel has the last word: it refuses a mount point, or a directory with entries.
	switch err := os.Remove(path); {
	case errors.Is(err, fs.ErrExist):
		return ErrHoldsData
	case !errors.Is(err, fs.ErrNotExist):
		return err
	}
	return nil
}
