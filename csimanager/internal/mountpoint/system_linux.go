package mountpoint

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/volclaim/volclaim/structs"
)

// Supported says whether this system has mounts that a Table can see.
const Supported = true

func inspect(path string) (Mount, error) {
	m, _, err := examine(path)
	return m, err
}

// isWritableDirMount reports true only for a writable file system that is mounted at path,
// answers, and shows a directory that still exists. A kernel before 5.8 can't tell.
func isWritableDirMount(path string) (bool, error) {
	fd, err := unix.Open(path, unix.O_PATH|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return false, err
	}
	defer unix.Close(fd)
	var file unix.Statx_t
	if err := unix.Statx(fd, "", unix.AT_EMPTY_PATH, unix.STATX_TYPE, &file); err != nil || file.Attributes&unix.STATX_ATTR_MOUNT_ROOT == 0 {
		return false, err
	}
	var system unix.Statfs_t
	if err := unix.Fstatfs(fd, &system); err != nil || system.Flags&unix.ST_RDONLY != 0 {
		return false, err
	}
	// The kernel marks the name of a deleted directory here, by the same test as in the table.
	name, err := os.Readlink("/proc/self/fd/" + strconv.Itoa(fd))
	return name == path, err
}

func measure(path string) (Space, error) {
	_, space, err := examine(path)
	return space, err
}

func examine(path string) (Mount, Space, error) {
	info, err := os.Lstat(path)
	switch {
	case err != nil:
		return Mount{}, Space{}, err
	case info.Mode().Type() == fs.ModeDevice:
		return examineDevice(path)
	case !info.IsDir():
		return Mount{}, Space{}, errors.New("it is neither a directory nor a block device")
	}
	// A cache may answer a stat, but NFS and FUSE take a statfs to their server.
	var s unix.Statfs_t
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		err = unix.Statfs(path, &s)
	}
	if err != nil {
		return Mount{}, Space{}, &fs.PathError{Op: "statfs", Path: path, Err: err}
	}
	bytes := func(blocks uint64) int64 { return int64(blocks * uint64(s.Bsize)) }
	return Mount{}, Space{
		Bytes: bytes(s.Blocks), UsedBytes: bytes(s.Blocks - s.Bfree), FreeBytes: bytes(s.Bavail),
		Inodes: int64(s.Files), UsedInodes: int64(s.Files - s.Ffree), FreeInodes: int64(s.Ffree),
	}, nil
}

func examineDevice(path string) (Mount, Space, error) {
	device, err := os.Open(path)
	if err != nil {
		return Mount{}, Space{}, err
	}
	defer device.Close()
	size, err := device.Seek(0, io.SeekEnd)
	if err == nil && size == 0 {
		err = errors.New("no disk is behind the device")
	}
	readOnly, _ := unix.IoctlGetUint32(int(device.Fd()), unix.BLKROGET)
	return Mount{Block: true, ReadOnly: readOnly != 0}, Space{Bytes: size}, err
}

func unmount(path string) error {
	if err := unix.Unmount(path, unix.UMOUNT_NOFOLLOW); err != nil {
		return &fs.PathError{Op: "unmount", Path: path, Err: err}
	}
	return nil
}

// setRoot changes only what differs, so that it works where root is squashed and
// the volume is as wanted already.
func setRoot(path string, root *structs.RootAccess) error {
	info, err := os.Lstat(path)
	if err != nil {
		return err
	}
	uid, gid := -1, -1
	stat := info.Sys().(*syscall.Stat_t)
	if root.UID != nil && *root.UID != stat.Uid {
		uid = int(*root.UID)
	}
	if root.GID != nil && *root.GID != stat.Gid {
		gid = int(*root.GID)
	}
	if uid != -1 || gid != -1 {
		if err := os.Lchown(path, uid, gid); err != nil {
			return err
		}
	}
	if root.Mode == nil || modeOf(*root.Mode) == modeOf(info.Mode()) {
		return nil
	}
	return os.Chmod(path, modeOf(*root.Mode))
}

// modeOf keeps the bits that chmod sets. It also takes them where chmod(1) has
// them, since 0o2775 is how people write a mode.
func modeOf(mode fs.FileMode) fs.FileMode {
	for octal, bit := range map[fs.FileMode]fs.FileMode{0o4000: fs.ModeSetuid, 0o2000: fs.ModeSetgid, 0o1000: fs.ModeSticky} {
		if mode&octal != 0 {
			mode |= bit
		}
	}
	return mode & (fs.ModePerm | fs.ModeSetuid | fs.ModeSetgid | fs.ModeSticky)
}
