package mounttest

import (
	"fmt"
	"os"
	"testing"

	"golang.org/x/sys/unix"
)

// Unserved mounts a FUSE file system at path that nobody serves. Calls on it hang until the returned file is
// closed, and then fail as they do when a FUSE daemon has died. The test is skipped where there is no FUSE.
func Unserved(t testing.TB, path string) *os.File {
	t.Helper()
	device, err := os.OpenFile("/dev/fuse", os.O_RDWR, 0)
	if err == nil {
		t.Cleanup(func() { device.Close() })
		options := fmt.Sprintf("fd=%d,rootmode=40000,user_id=%d,group_id=%d", device.Fd(), os.Getuid(), os.Getgid())
		err = unix.Mount("unserved", path, "fuse", 0, options)
	}
	if err != nil {
		t.Skip("this system gives no FUSE mounts: ", err)
	}
	return device
}
