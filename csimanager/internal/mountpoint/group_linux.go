package mountpoint

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/volclaim/volclaim/structs"
)

// maxDepth bounds the descriptors that one walk keeps open, at two for each level.
const maxDepth = 256

// groupWalk gives a volume's files to a group.
//
// A workload on the volume may swap any file for a link while root walks it. So no path is
// resolved twice: each entry is opened by its one name, without following a link, and then
// examined and changed through that descriptor.
type groupWalk struct {
	gid uint32
	// root is the volume's mount point, and others are those of other mounts below it.
	root   string
	others map[string]bool
	left   Unchanged
}

func setGroup(ctx context.Context, root string, others map[string]bool, group *structs.FSGroup) (Unchanged, error) {
	w := &groupWalk{gid: group.GID, root: root, others: others}
	var stat unix.Stat_t
	if group.OnRootMismatch && unix.Lstat(root, &stat) == nil && stat.Gid == w.gid && modeForGroup(stat.Mode) == stat.Mode {
		return Unchanged{}, nil
	}
	w.visit(ctx, unix.AT_FDCWD, root, root, 0)
	return w.left, context.Cause(ctx)
}

// modeForGroup adds the permissions that Kubernetes does.
func modeForGroup(mode uint32) uint32 {
	switch mode & unix.S_IFMT {
	case unix.S_IFDIR:
		return mode | 0o770 | unix.S_ISGID
	case unix.S_IFREG, unix.S_IFIFO, unix.S_IFSOCK:
		return mode | 0o660
	}
	return mode
}

func (w *groupWalk) visit(ctx context.Context, parent int, name, path string, depth int) {
	if w.others[path] {
		return
	}
	fd, err := uninterrupted(func() (int, error) {
		return unix.Openat(parent, name, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	})
	if err != nil {
		w.note(path, err)
		return
	}
	defer unix.Close(fd)
	var stat unix.Stat_t
	if _, err := uninterrupted(func() (int, error) { return 0, unix.Fstat(fd, &stat) }); err != nil {
		w.note(path, err)
		return
	}
	switch stat.Mode & unix.S_IFMT {
	case unix.S_IFBLK, unix.S_IFCHR:
		// That would open one of the host's devices to the group.
		return
	case unix.S_IFDIR:
		w.note(path, w.visitEntries(ctx, fd, path, depth))
	}
	// A directory comes after its entries, so the root matches only once a walk has ended.
	if ctx.Err() == nil {
		_, err = uninterrupted(func() (int, error) { return 0, w.change(fd, &stat) })
		w.note(path, err)
	}
}

func (w *groupWalk) visitEntries(ctx context.Context, fd int, path string, depth int) error {
	if depth == maxDepth {
		return fmt.Errorf("it is more than %d directories deep", maxDepth)
	}
	dir, err := os.Open(procPath(fd))
	if err != nil {
		return errors.Unwrap(err)
	}
	defer dir.Close()
	for ctx.Err() == nil {
		names, err := dir.Readdirnames(256)
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return errors.Unwrap(err)
		}
		for _, name := range names {
			if ctx.Err() == nil {
				w.visit(ctx, fd, name, path+"/"+name, depth+1)
			}
		}
	}
	return nil
}

// change touches only what differs.
func (w *groupWalk) change(fd int, stat *unix.Stat_t) error {
	mode, clearedBits := modeForGroup(stat.Mode), false
	if stat.Gid != w.gid {
		if err := unix.Fchownat(fd, "", -1, int(w.gid), unix.AT_EMPTY_PATH|unix.AT_SYMLINK_NOFOLLOW); err != nil {
			return err
		}
		clearedBits = stat.Mode&(unix.S_ISUID|unix.S_ISGID) != 0
	}
	if mode == stat.Mode && !clearedBits {
		return nil
	}
	// Before Linux 6.6, no call changes the mode through such a descriptor.
	return unix.Chmod(procPath(fd), mode&^unix.S_IFMT)
}

func procPath(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }

// note counts a failure, unless the file was merely removed meanwhile.
func (w *groupWalk) note(path string, err error) {
	if err == nil || errors.Is(err, unix.ENOENT) {
		return
	}
	if w.left.Count++; w.left.First == nil {
		inVolume, _ := filepath.Rel(w.root, path)
		w.left.First = fmt.Errorf("%.256q: %w", inVolume, err)
	}
}

// uninterrupted repeats a call that a signal has ended, as happens on FUSE and NFS.
func uninterrupted(call func() (int, error)) (int, error) {
	for {
		if n, err := call(); !errors.Is(err, unix.EINTR) {
			return n, err
		}
	}
}
