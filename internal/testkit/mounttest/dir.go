package mounttest

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
)

// TempDir returns a directory without symbolic links in its path, and short enough to hold Unix sockets, whose
// paths end at about 100 bytes. When the test ends, what is still mounted in it is unmounted and it is removed.
func TempDir(t testing.TB) string {
	t.Helper()
	parent := os.TempDir()
	if info, err := os.Stat("/tmp"); len(parent) > 30 && err == nil && info.IsDir() {
		parent = "/tmp"
	}
	dir, err := os.MkdirTemp(parent, "vc")
	if err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		UnmountAll(t, dir)
		if err := os.RemoveAll(dir); err != nil {
			t.Error(err)
		}
	})
	return dir
}

// Mounts lists the mount points at or under dir, once for each mount.
func Mounts(t testing.TB, dir string) []string {
	t.Helper()
	if resolved, err := filepath.EvalSymlinks(dir); err == nil {
		dir = resolved
	}
	dir, err := filepath.Abs(dir)
	if err != nil {
		t.Fatal(err)
	}
	points, err := mountsUnder(dir)
	if err != nil {
		t.Fatal(err)
	}
	return points
}

// AssertNoMounts fails the test if anything is mounted at or under dir.
func AssertNoMounts(t testing.TB, dir string) {
	t.Helper()
	if points := Mounts(t, dir); len(points) > 0 {
		t.Errorf("mounts are left behind: %q", points)
	}
}

// UnmountAll takes away every mount at or under dir, as a reboot does.
func UnmountAll(t testing.TB, dir string) {
	t.Helper()
	for _, point := range slices.Backward(Mounts(t, dir)) {
		if err := detach(point); err != nil {
			t.Fatalf("unmount %s: %v", point, err)
		}
	}
}
