package mountpoint

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/moby/sys/mountinfo"

	"github.com/volclaim/volclaim/csimanager/internal/mounter"
	"github.com/volclaim/volclaim/structs"
)

// Table is the host's mount table.
type Table struct {
	// reads counts the reads that have begun. Callers who wait for one share the
	// next, so probing every mount doesn't parse the table once for each.
	reads   atomic.Uint64
	reading sync.Mutex
	mounts  []*mountinfo.Info
	err     error

	mu      sync.Mutex
	touched map[string]chan struct{}
}

// NewTable returns the table of the process's mount namespace.
func NewTable() *Table {
	return &Table{touched: make(map[string]chan struct{})}
}

func (t *Table) read() ([]*mountinfo.Info, error) {
	begun := t.reads.Load()
	t.reading.Lock()
	defer t.reading.Unlock()
	if t.reads.CompareAndSwap(begun, begun+1) {
		t.mounts, t.err = mountinfo.GetMounts(nil)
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

// top returns the mount that a process finds at path, and the whole table. It reads twice
// before it gives up: before Linux 5.8, an unmount during a read can hide another line.
func (t *Table) top(path string) (*mountinfo.Info, []*mountinfo.Info, error) {
	for range 2 {
		mounts, err := t.read()
		if err != nil {
			return nil, nil, err
		}
		for _, m := range slices.Backward(mounts) {
			if m.Mountpoint == path {
				return m, mounts, nil
			}
		}
	}
	return nil, nil, mounter.ErrGone
}

// Mount describes a mount that works.
type Mount struct {
	Block bool
	// ReadOnly is the device's own setting for a block device. A device ignores the flags
	// of the mount that shows it.
	ReadOnly bool
	// WritableBelow is a writable mount point inside a read-only file system, if there is one.
	WritableBelow string
}

// ErrSourceDeleted is for a mount that still answers, but is empty and takes no file.
var ErrSourceDeleted = errors.New("the directory that it shows has been deleted")

// Inspect makes the file system or device at path answer. If nothing is mounted
// there, the error is [mounter.ErrGone].
func (t *Table) Inspect(ctx context.Context, path string) (Mount, error) {
	// The table has a line for each mount of the host, so the commonest answer is found without it.
	if !t.busy(path) {
		if writable, _ := touch(ctx, t, path, isWritableDirMount); writable {
			return Mount{}, nil
		}
	}
	entry, mounts, err := t.top(path)
	if err != nil {
		return Mount{}, err
	}
	m, err := touch(ctx, t, path, inspect)
	if err != nil || m.Block {
		return m, err
	}
	// No path holds two slashes, so this is the kernel's mark and never a directory's name.
	// A device is still served when its node has been deleted.
	if strings.HasSuffix(entry.Root, "//deleted") {
		return m, ErrSourceDeleted
	}
	m.ReadOnly = readOnly(entry)
	for _, other := range mounts {
		if m.ReadOnly && strings.HasPrefix(other.Mountpoint, path+"/") && !readOnly(other) {
			m.WritableBelow = other.Mountpoint
		}
	}
	return m, nil
}

func readOnly(m *mountinfo.Info) bool {
	return slices.Contains(strings.Split(m.Options+","+m.VFSOptions, ","), "ro")
}

// Resolve returns a path as the table would show it, without symbolic links.
func (t *Table) Resolve(ctx context.Context, path string) (string, error) {
	return touch(ctx, t, path, filepath.EvalSymlinks)
}

// Space is the size of a volume, and what is taken of it.
type Space struct {
	Bytes, UsedBytes, FreeBytes    int64
	Inodes, UsedInodes, FreeInodes int64
}

// Measure returns the kernel's figures for the mount at path.
func (t *Table) Measure(ctx context.Context, path string) (Space, error) {
	if _, _, err := t.top(path); err != nil {
		return Space{}, err
	}
	return touch(ctx, t, path, measure)
}

// SetRoot gives the root of the file system at path an owner and a mode.
func (t *Table) SetRoot(ctx context.Context, path string, root *structs.RootAccess) error {
	_, err := touch(ctx, t, path, func(path string) (struct{}, error) { return struct{}{}, setRoot(path, root) })
	return err
}

// Unchanged counts the files that [Table.SetGroup] could not change, and says why for the first.
type Unchanged struct {
	Count int
	First error
}

// SetGroup lets a group read and write the files of the mount at path. It follows no
// link, and leaves devices and other mounts alone. It fails only if ctx ends, or the
// table can't be read.
func (t *Table) SetGroup(ctx context.Context, path string, group *structs.FSGroup) (Unchanged, error) {
	points, err := t.Under(path)
	if err != nil {
		return Unchanged{}, err
	}
	others := make(map[string]bool)
	for _, point := range points {
		others[point] = point != path
	}
	return touch(ctx, t, path, func(path string) (Unchanged, error) { return setGroup(ctx, path, others, group) })
}

// Unmount unmounts what is at path, if anything is. It fails if that is in use.
func (t *Table) Unmount(ctx context.Context, path string) error {
	if _, _, err := t.top(path); errors.Is(err, mounter.ErrGone) {
		return nil
	}
	_, err := touch(ctx, t, path, func(path string) (struct{}, error) { return struct{}{}, unmount(path) })
	return err
}

// busy reports whether a system call on the path has yet to return.
func (t *Table) busy(path string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.touched[path] != nil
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
