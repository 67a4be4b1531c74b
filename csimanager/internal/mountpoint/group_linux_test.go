package mountpoint

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/volclaim/volclaim/structs"
)

// newVolume returns a mounted file system, and a group that this process can give files to.
func newVolume(t *testing.T) (*Table, string, *structs.FSGroup) {
	table, dir := newDir(t)
	check(t, unix.Mount("tmpfs", dir, "tmpfs", 0, "mode=700"))
	group := &structs.FSGroup{GID: 2000}
	if os.Chown(t.TempDir(), -1, int(group.GID)) != nil {
		group.GID = 0 // A user namespace may have no other.
	}
	return table, dir, group
}

func hasAccess(t *testing.T, path string, gid, mode uint32) {
	t.Helper()
	var stat unix.Stat_t
	if check(t, unix.Lstat(path, &stat)); stat.Gid != gid || stat.Mode&0o7777 != mode {
		t.Errorf("%s has group %d and mode %o, want %d and %o", path, stat.Gid, stat.Mode&0o7777, gid, mode)
	}
}

func TestGroupGetsTheVolumesFilesAndNothingBeyond(t *testing.T) {
	table, dir, group := newVolume(t)
	outside := t.TempDir()
	in := func(name string) string { return filepath.Join(dir, name) }
	check(t, os.Chmod(outside, 0o700), os.WriteFile(outside+"/key", nil, 0o600),
		os.Mkdir(in("sub"), 0o700), os.WriteFile(in("sub/file"), nil, 0o400), unix.Mkfifo(in("pipe"), 0o600),
		os.WriteFile(in("program"), nil, 0o700), unix.Chmod(in("program"), 0o4700),
		os.Symlink(outside, in("to-dir")), os.Symlink(outside+"/key", in("to-file")), os.Symlink("nowhere", in("dangling")),
		os.Mkdir(in("other"), 0o700), unix.Mount(outside, in("other"), "", unix.MS_BIND, ""))
	if left, err := table.SetGroup(t.Context(), dir, group); err != nil || left.Count != 0 {
		t.Fatalf("got %+v, %v", left, err)
	}
	for name, mode := range map[string]uint32{".": 0o2770, "sub": 0o2770, "sub/file": 0o660, "pipe": 0o660, "program": 0o4760, "to-file": 0o777} {
		hasAccess(t, in(name), group.GID, mode)
	}
	hasAccess(t, outside, 0, 0o700)
	hasAccess(t, outside+"/key", 0, 0o600)
}

func TestMatchingRootSparesTheWalkOnlyOnRequest(t *testing.T) {
	table, dir, group := newVolume(t)
	file := filepath.Join(dir, "file")
	for _, step := range []struct {
		onRootMismatch bool
		mode           uint32
	}{{true, 0o660}, {true, 0o600}, {false, 0o660}} {
		check(t, os.WriteFile(file, nil, 0o600), os.Chmod(file, 0o600))
		group.OnRootMismatch = step.onRootMismatch
		_, err := table.SetGroup(t.Context(), dir, group)
		check(t, err)
		hasAccess(t, file, group.GID, step.mode)
	}
}

func TestWalkThatIsCutShortLeavesTheRootAsItWas(t *testing.T) {
	_, dir, group := newVolume(t)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := setGroup(ctx, dir, nil, group); err == nil {
		t.Error("the walk claims to have ended")
	}
	hasAccess(t, dir, 0, 0o700)
}

func TestFilesThatCannotBeChangedAreCountedAndTheRestAreChanged(t *testing.T) {
	table, dir, group := newVolume(t)
	check(t, os.MkdirAll(dir+strings.Repeat("/d", maxDepth+1), 0o700))
	left, err := table.SetGroup(t.Context(), dir, group)
	if err != nil || left.Count != 1 || !strings.Contains(left.First.Error(), "directories deep") {
		t.Errorf("got %+v, %v", left, err)
	}
	hasAccess(t, dir, group.GID, 0o2770)
}
