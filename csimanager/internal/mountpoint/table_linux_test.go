package mountpoint

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"go.uber.org/goleak"
	"golang.org/x/sys/unix"

	"github.com/volclaim/volclaim/csimanager/internal/mounter"
	"github.com/volclaim/volclaim/internal/testkit/mounttest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(mounttest.Isolated(m)) }

func check(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// newDir returns a table and an empty directory in it, whose name the mount table escapes.
func newDir(t *testing.T) (*Table, string) {
	mounttest.Require(t)
	dir := filepath.Join(mounttest.TempDir(t), `a b\c`)
	check(t, os.Mkdir(dir, 0o700))
	return NewTable(), dir
}

func kernelKnowsMountRoots(path string) bool {
	var file unix.Statx_t
	return unix.Statx(unix.AT_FDCWD, path, 0, 0, &file) == nil && file.Attributes_mask&unix.STATX_ATTR_MOUNT_ROOT != 0
}

func TestInspectSeesTheTopmostMount(t *testing.T) {
	table, dir := newDir(t)
	if _, err := table.Inspect(t.Context(), dir); !errors.Is(err, mounter.ErrGone) {
		t.Errorf("a plain directory gave %v", err)
	}
	for _, flags := range []uintptr{0, unix.MS_RDONLY, 0} {
		check(t, unix.Mount("tmpfs", dir, "tmpfs", flags, "size=1m"))
		if m, err := table.Inspect(t.Context(), dir); err != nil || m != (Mount{ReadOnly: flags != 0}) {
			t.Errorf("with flags %d, got %+v, %v", flags, m, err)
		}
	}
	if before := table.reads.Load(); kernelKnowsMountRoots(dir) {
		if _, err := table.Inspect(t.Context(), dir); err != nil || table.reads.Load() != before {
			t.Errorf("a writable mount took %d reads of the table: %v", table.reads.Load()-before, err)
		}
	}
	check(t, os.WriteFile(filepath.Join(dir, "f"), make([]byte, 1<<16), 0o600))
	if s, err := table.Measure(t.Context(), dir); err != nil || s.Bytes != 1<<20 || s.UsedBytes != 1<<16 || s.FreeBytes != s.Bytes-s.UsedBytes {
		t.Errorf("got %+v, %v", s, err)
	}
}

func TestMountOfADeletedDirectoryIsLostAndOneNamedDeletedIsNot(t *testing.T) {
	table, dir := newDir(t)
	source := filepath.Join(filepath.Dir(dir), "deleted")
	check(t, os.Mkdir(source, 0o700), unix.Mount(source, dir, "", unix.MS_BIND, ""))
	_, err := table.Inspect(t.Context(), dir)
	// A new directory of the same name is not the one that is mounted.
	check(t, err, os.Remove(source), os.Mkdir(source, 0o700))
	if _, err := table.Inspect(t.Context(), dir); !errors.Is(err, ErrSourceDeleted) {
		t.Errorf("got %v", err)
	}
}

func TestHungMountMissesItsDeadlineAndTiesUpOneGoroutine(t *testing.T) {
	table, dir := newDir(t)
	daemon := mounttest.Unserved(t, dir)
	inspectBriefly := func() {
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
		defer cancel()
		if _, err := table.Inspect(ctx, dir); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("a hung mount gave %v", err)
		}
	}
	inspectBriefly()
	first := goleak.IgnoreCurrent()
	inspectBriefly()
	goleak.VerifyNone(t, first)
	check(t, daemon.Close())
	if _, err := table.Inspect(t.Context(), dir); !errors.Is(err, unix.ENOTCONN) {
		t.Errorf("a dead mount gave %v", err)
	}
}

func TestOnlyWhatIsEmptyAndUnmountedIsRemoved(t *testing.T) {
	table, dir := newDir(t)
	inner, file := filepath.Join(dir, "inner"), filepath.Join(dir, "file")
	check(t, os.Mkdir(inner, 0o700), unix.Mount("tmpfs", inner, "tmpfs", 0, ""), os.WriteFile(file, []byte("x"), 0o600))
	for _, path := range []string{inner, dir} {
		if err := table.Remove(path); err == nil || errors.Is(err, ErrHoldsData) {
			t.Errorf("removing %s over a mount gave %v", path, err)
		}
	}
	check(t, unix.Unmount(inner, 0), table.Remove(inner), table.Remove(inner))
	for _, path := range []string{file, dir} {
		if err := table.Remove(path); !errors.Is(err, ErrHoldsData) {
			t.Errorf("removing %s with data gave %v", path, err)
		}
	}
	check(t, os.Truncate(file, 0), table.Remove(file), table.Remove(dir))
	if _, err := os.Lstat(dir); err == nil {
		t.Error("the empty directory is still there")
	}
}

func TestOthersAreTheFurtherMountsOfOneSource(t *testing.T) {
	table, dir := newDir(t)
	at := func(name string) string { return filepath.Join(dir, name) }
	bind := func(from, to string) {
		check(t, os.MkdirAll(at(from), 0o700), os.MkdirAll(at(to), 0o700), unix.Mount(at(from), at(to), "", unix.MS_BIND, ""))
	}
	// What is mounted under "system" shows under "alias" too.
	bind("system", "system")
	check(t, unix.Mount("", at("system"), "", unix.MS_SHARED, ""))
	bind("system", "alias")
	bind("disk", "private")
	bind("private", "system/staging")
	bind("system/staging", "system/target")
	bind("system/target/part", "part")
	bind("disk-2", "unrelated")

	got, err := table.Others([]string{at("system/staging")}, []string{at("system/target")})
	if check(t, err); !slices.Equal(got, []string{at("private"), at("part")}) {
		t.Errorf("the others are %q", got)
	}
	got, err = table.MadeFrom(at("system/staging"))
	if check(t, err); len(got) != 2 || got[1] != at("part") {
		t.Errorf("%q are made from the staging", got)
	}
	check(t, table.CheckStaged(at("part"), at("system/staging")))
	if table.CheckStaged(at("unrelated"), at("system/staging")) == nil {
		t.Error("another directory passes for the staged one")
	}
}
