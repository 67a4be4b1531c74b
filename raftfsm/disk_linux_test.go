package raftfsm

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/volclaim/volclaim/internal/testkit/mounttest"
)

// smallDisk returns a data directory, and calls that take and give back all the
// room that is left on its file system.
func smallDisk(t *testing.T) (dir string, fill, free func()) {
	mounttest.Require(t)
	root := mounttest.TempDir(t)
	check(t, unix.Mount("tmpfs", root, "tmpfs", 0, "size=1m"))
	filler := filepath.Join(root, "filler")
	fill = func() { requireNoSpace(t, os.WriteFile(filler, make([]byte, 2<<20), 0o600)) }
	return filepath.Join(root, "data"), fill, func() { check(t, os.Remove(filler)) }
}

func requireNoSpace(t *testing.T, err error) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), unix.ENOSPC.Error()) {
		t.Fatalf("got %v, want it to say that the disk is full", err)
	}
}

func TestFullDiskStopsTheServerAndLosesNothing(t *testing.T) {
	dir, fill, free := smallDisk(t)
	s := openServer(t, Config{Dir: dir})
	propose(t, s, setUp()...)
	fill()
	acknowledged := 0
	for {
		if _, err := s.Propose(bounded(t), reserve(fmt.Sprint("owner-", acknowledged), 0, "shared")); err != nil {
			requireNoSpace(t, err)
			break
		}
		acknowledged++
	}
	<-s.Done()
	requireNoSpace(t, s.Err())

	free()
	s = openServer(t, Config{Dir: dir})
	if got := countClaims(s.Store().Snapshot()); got != acknowledged {
		t.Errorf("%d claims of %d", got, acknowledged)
	}
	claimShared(t, s, 10_000, 10_001)
}

func TestSnapshotOnAFullDiskKeepsTheLogAndLeavesNothing(t *testing.T) {
	dir, fill, free := smallDisk(t)
	config := Config{Dir: dir, SnapshotEntries: 2}
	s := openServer(t, config)
	propose(t, s, setUp()...)
	claimShared(t, s, 0, 100)
	fill()
	// It fails at the first file, and then in the middle of the state.
	for _, room := range []int64{0, 8 << 10} {
		filler := filepath.Join(dir, "../filler")
		check(t, os.Truncate(filler, must(os.Stat(filler)).Size()-room))
		requireNoSpace(t, s.Compact(bounded(t)))
		if left := must(os.ReadDir(filepath.Join(dir, snapshotsDir))); len(left) > 0 {
			t.Errorf("with %d bytes of room it leaves %v", room, left)
		}
	}
	check(t, s.Close())
	free()
	if got := countClaims(openServer(t, config).Store().Snapshot()); got != 100 {
		t.Errorf("%d claims of 100", got)
	}
}

func TestFirstStartOnAFullDiskCanBeRepeated(t *testing.T) {
	dir, fill, free := smallDisk(t)
	// Each round gets one page further.
	for room := int64(0); ; room += 4096 {
		fill()
		filler := filepath.Join(dir, "../filler")
		check(t, os.Truncate(filler, must(os.Stat(filler)).Size()-room))
		s, err := Open(bounded(t), Config{Dir: dir})
		if err == nil {
			check(t, s.Close())
			return
		}
		requireNoSpace(t, err)
		free()
		s = openServer(t, Config{Dir: dir})
		propose(t, s, setUp()...)
		check(t, errors.Join(s.Close(), os.RemoveAll(dir)))
	}
}
