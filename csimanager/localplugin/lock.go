//go:build linux

package localplugin

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// A lock is one byte of the root's lock file, picked by the hash of a name. Locks of open file descriptions hold
// between goroutines as between processes, end with a killed process, and leave no file per volume behind.
type lock struct {
	name   string // also says, in an error, what is busy
	shared bool
	wait   bool // for a lock that is held only briefly
}

func controllerCall(volumeID string) lock { return lock{name: fmt.Sprintf("volume %q", volumeID)} }
func snapshotCall(id string) lock         { return lock{name: fmt.Sprintf("snapshot %q", id)} }

func nodeCall(volumeID, nodeID string) lock {
	return lock{name: fmt.Sprintf("volume %q on node %q", volumeID, nodeID)}
}

// contentOf keeps a volume from being deleted while it is being copied or mounted.
func contentOf(volumeID string) lock {
	return lock{name: fmt.Sprintf("the content of volume %q", volumeID)}
}

func adoptionOf(volumeID string) lock { return lock{name: "adoption " + volumeID, wait: true} }
func slotsOf(nodeID string) lock      { return lock{name: "slots " + nodeID, wait: true} }
func freeSpace() lock                 { return lock{name: "free space", wait: true} }

func (l lock) forReading() lock {
	l.shared = true
	return l
}

// acquire takes all of the locks or none. One that is busy gives ABORTED, unless it is a lock to wait for.
func (s store) acquire(locks ...lock) (release func(), err error) {
	file, err := os.OpenFile(filepath.Join(s.root, "state", "lock"), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	release = func() {
		// Closing is not enough: a child that this process is starting shares the file until its exec.
		_ = unix.FcntlFlock(file.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_UNLCK})
		file.Close()
	}
	for _, l := range locks {
		if err := l.take(file); err != nil {
			release()
			return nil, err
		}
	}
	return release, nil
}

func (l lock) take(file *os.File) error {
	sum := sha256.Sum256([]byte(l.name))
	region := unix.Flock_t{Type: unix.F_WRLCK, Start: int64(binary.BigEndian.Uint64(sum[:]) >> 2), Len: 1}
	if l.shared {
		region.Type = unix.F_RDLCK
	}
	command := unix.F_OFD_SETLK
	if l.wait {
		command = unix.F_OFD_SETLKW
	}
	for {
		switch err := unix.FcntlFlock(file.Fd(), command, &region); {
		case errors.Is(err, unix.EINTR):
		case errors.Is(err, unix.EAGAIN), errors.Is(err, unix.EACCES):
			return status.Errorf(codes.Aborted, "another call is in flight for %s", l.name)
		default:
			return os.NewSyscallError("lock "+file.Name(), err)
		}
	}
}
