//go:build linux

package localplugin

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	sectorSize = 512
	copyChunk  = 64 << 20 // how much is copied between two looks at the context
)

// content is where the data of a volume or snapshot is: a directory, a disk image, or both if it was made for both
// kinds of access. A symbolic link is neither, since it could lead out of the root.
type content struct{ files, disk string }

func (s store) volumeContent(id string) content {
	return content{s.path(volumeFiles, id), s.path(volumeDisks, id)}
}

func (s store) snapshotContent(id string) content {
	return content{s.path(snapshotFiles, id), s.path(snapshotDisks, id)}
}

func (c content) hasFiles() bool {
	info, err := os.Lstat(c.files)
	return err == nil && info.IsDir()
}

func (c content) hasDisk() bool {
	info, err := os.Lstat(c.disk)
	return err == nil && info.Mode().IsRegular() && info.Size() > 0
}

func (c content) serves(a access) bool {
	if a.Block {
		return c.hasDisk()
	}
	return c.hasFiles()
}

func (c content) makeFiles() error {
	if err := os.Mkdir(c.files, 0o755); err != nil {
		if c.hasFiles() {
			return nil
		}
		return err
	}
	return os.Chmod(c.files, 0o755) // Whatever the umask, like the root of a new file system.
}

// growDisk makes the sparse image hold at least size bytes.
func (c content) growDisk(size int64) error {
	f, err := os.OpenFile(c.disk, os.O_WRONLY|os.O_CREATE|unix.O_NOFOLLOW, 0o600)
	if err != nil {
		return err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil || info.Size() >= size {
		return err
	}
	return f.Truncate((size + sectorSize - 1) / sectorSize * sectorSize)
}

func (c content) remove() error { return errors.Join(os.RemoveAll(c.files), os.RemoveAll(c.disk)) }

// copyFrom replaces c with a copy of from.
func (c content) copyFrom(ctx context.Context, from content) error {
	if err := c.remove(); err != nil {
		return err
	}
	for _, part := range []struct {
		present  bool
		from, to string
	}{{from.hasFiles(), from.files, c.files}, {from.hasDisk(), from.disk, c.disk}} {
		if !part.present {
			continue
		}
		parent, err := os.OpenRoot(filepath.Dir(part.from))
		if err != nil {
			return err
		}
		if err := errors.Join(copyEntry(ctx, parent, filepath.Base(part.from), part.to), parent.Close()); err != nil {
			return err
		}
	}
	return nil
}

// copyEntry copies a file, link or directory with its owner, mode and time. A workload may be changing the source,
// so an entry that vanishes is left out, and each directory is read as a root that no link can lead out of.
func copyEntry(ctx context.Context, parent *os.Root, name, to string) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	info, err := parent.Lstat(name)
	if err != nil {
		return ignoreMissing(err)
	}
	switch info.Mode().Type() {
	case 0:
		err = copyFile(ctx, parent, name, to)
	case fs.ModeDir:
		err = copyDir(ctx, parent, name, to)
	case fs.ModeSymlink:
		var target string
		if target, err = parent.Readlink(name); err == nil {
			err = os.Symlink(target, to)
		}
	default:
		return nil // Sockets, pipes and devices hold no data.
	}
	if err != nil {
		return ignoreMissing(err)
	}
	if owner, ok := info.Sys().(*syscall.Stat_t); ok {
		// EINVAL is an owner that this user namespace can't name.
		if err := os.Lchown(to, int(owner.Uid), int(owner.Gid)); err != nil && !errors.Is(err, unix.EINVAL) {
			return err
		}
	}
	if info.Mode().Type() == fs.ModeSymlink {
		return nil
	}
	return errors.Join(os.Chmod(to, info.Mode()), os.Chtimes(to, time.Time{}, info.ModTime()))
}

func copyDir(ctx context.Context, parent *os.Root, name, to string) error {
	dir, err := parent.OpenRoot(name)
	if err != nil {
		return err
	}
	defer dir.Close()
	entries, err := fs.ReadDir(dir.FS(), ".")
	if err != nil {
		return err
	}
	if err := os.Mkdir(to, 0o700); err != nil {
		return err
	}
	for _, entry := range entries {
		if err := copyEntry(ctx, dir, entry.Name(), filepath.Join(to, entry.Name())); err != nil {
			return err
		}
	}
	return nil
}

// copyFile keeps holes, so that copying a disk image costs only what was written to it.
func copyFile(ctx context.Context, parent *os.Root, name, to string) error {
	src, err := parent.OpenFile(name, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer src.Close()
	size, err := src.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}
	dst, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	defer dst.Close()
	for offset := int64(0); offset < size && err == nil; {
		if offset, err = copyExtent(dst, src, offset); err == nil {
			err = ctx.Err()
		}
	}
	if err != nil && !errors.Is(err, unix.ENXIO) && !errors.Is(err, io.EOF) { // Both mean: no more data.
		return err
	}
	return errors.Join(dst.Truncate(size), dst.Sync())
}

// copyExtent copies the first run of data at or after offset, and returns where it stopped.
func copyExtent(dst, src *os.File, offset int64) (int64, error) {
	start, err := src.Seek(offset, unix.SEEK_DATA)
	if err != nil {
		return 0, err
	}
	end, err := src.Seek(start, unix.SEEK_HOLE)
	if err != nil {
		return 0, err
	}
	for _, f := range []*os.File{src, dst} {
		if _, err := f.Seek(start, io.SeekStart); err != nil {
			return 0, err
		}
	}
	n, err := io.CopyN(dst, src, min(end-start, copyChunk))
	return start + n, err
}
