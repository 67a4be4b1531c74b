package raftfsm

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/volclaim/volclaim/structs"
)

// fillDirectory returns a closed directory with 30 claims, and its state. There is a
// snapshot after each of the given numbers of claims.
func fillDirectory(t *testing.T, snapshotEntries uint64, snapshotsAt ...int) (dir string, section []byte) {
	dir = t.TempDir()
	s := openServer(t, Config{Dir: dir, SnapshotEntries: snapshotEntries})
	propose(t, s, setUp()...)
	for i := range 30 {
		claimShared(t, s, i, i+1)
		if slices.Contains(snapshotsAt, i+1) {
			check(t, s.Compact(bounded(t)))
		}
	}
	check(t, s.Close())
	return dir, bytesOf(s.Store().Snapshot())
}

func copyOf(t *testing.T, dir string) string {
	duplicate := t.TempDir()
	check(t, os.CopyFS(duplicate, os.DirFS(dir)))
	return duplicate
}

func edit(t *testing.T, path string, change func([]byte) []byte) {
	t.Helper()
	before := must(os.ReadFile(path))
	check(t, os.WriteFile(path, change(before), 0o600))
}

// recovers reports whether the directory opens. If it does, it must have lost nothing.
func recovers(t *testing.T, dir string, want []byte) bool {
	t.Helper()
	s, err := Open(bounded(t), Config{Dir: dir})
	if errors.Is(err, ErrDamaged) {
		return false
	}
	check(t, err)
	defer s.Close()
	if got := s.Store().Snapshot(); !bytes.Equal(bytesOf(got), want) {
		t.Fatalf("it opened without a word, and has %d claims", countClaims(got))
	}
	return true
}

func TestDamagedLogEndsInRecoveryOrRefusal(t *testing.T) {
	original, want := fillDirectory(t, 0)
	page := os.Getpagesize()
	size := int(must(os.Stat(filepath.Join(original, logFile))).Size())
	for name, damage := range map[string]func(data []byte, at int) []byte{
		"cut off":     func(data []byte, at int) []byte { return data[:at] },
		"zeroed tail": func(data []byte, at int) []byte { clear(data[at:]); return data },
		"zeroed page": func(data []byte, at int) []byte { clear(data[at : at+page]); return data },
	} {
		t.Run(name, func(t *testing.T) {
			refusals := 0
			for at := 0; at < size; at += page {
				dir := copyOf(t, original)
				edit(t, filepath.Join(dir, logFile), func(data []byte) []byte { return damage(data, at) })
				if !recovers(t, dir, want) {
					refusals++
				}
			}
			if refusals == 0 {
				t.Error("the damage never hit anything")
			}
		})
	}
}

func TestChangedEntryIsRefused(t *testing.T) {
	dir, _ := fillDirectory(t, 0)
	edit(t, filepath.Join(dir, logFile), func(data []byte) []byte { return bytes.ReplaceAll(data, []byte("owner-17"), []byte("owner-71")) })
	requireRefusal(t, Config{Dir: dir}, ErrDamaged, "fails its checksum")
}

func TestMissingLogIsRefused(t *testing.T) {
	dir, _ := fillDirectory(t, 0)
	check(t, os.Remove(filepath.Join(dir, logFile)))
	requireRefusal(t, Config{Dir: dir}, ErrDamaged, "missing")
}

func TestLogThatLostItsTailOpensOnlyAsASurvivor(t *testing.T) {
	dir, _ := fillDirectory(t, 0)
	earlier := must(os.ReadFile(filepath.Join(dir, logFile)))
	s := openServer(t, Config{Dir: dir})
	claimShared(t, s, 30, 31)
	check(t, s.Close())
	check(t, os.WriteFile(filepath.Join(dir, logFile), earlier, 0o600))
	requireRefusal(t, Config{Dir: dir}, ErrDamaged, "the log had reached index")

	s, err := OpenSurvivor(bounded(t), Config{Dir: dir})
	check(t, err)
	defer s.Close()
	requireRestored(t, s, 30)
}

func TestDamagedSnapshotEndsInRecoveryOrRefusal(t *testing.T) {
	damages := map[string]func(t *testing.T, snapshot string){
		"flipped bit": func(t *testing.T, snapshot string) {
			edit(t, snapshot+"/state.bin", func(data []byte) []byte { data[len(data)/2] ^= 1; return data })
		},
		"cut off": func(t *testing.T, snapshot string) { check(t, os.Truncate(snapshot+"/state.bin", 100)) },
		"no meta": func(t *testing.T, snapshot string) { check(t, os.Truncate(snapshot+"/meta.json", 10)) },
		"wrong index": func(t *testing.T, snapshot string) {
			edit(t, snapshot+"/meta.json", func(data []byte) []byte { return bytes.Replace(data, []byte(`"Index":`), []byte(`"Index":1`), 1) })
		},
		"removed": func(t *testing.T, snapshot string) { check(t, os.RemoveAll(snapshot)) },
	}
	for _, c := range []struct {
		name        string
		trailing    uint64
		snapshotsAt []int
		recovers    bool
	}{
		{"whole log", 100, []int{28}, true},
		{"older snapshot and the log since", 12, []int{20, 28}, true},
		{"older snapshot and a gap", 4, []int{20, 28}, false},
		{"compacted log", 4, []int{28}, false},
	} {
		original, want := fillDirectory(t, c.trailing, c.snapshotsAt...)
		for name, damage := range damages {
			t.Run(c.name+"/"+name, func(t *testing.T) {
				dir := copyOf(t, original)
				damage(t, slices.Max(must(filepath.Glob(filepath.Join(dir, snapshotsDir, "*")))))
				if got := recovers(t, dir, want); got != c.recovers {
					t.Errorf("recovers: %t, want %t", got, c.recovers)
				}
			})
		}
	}
}

func requireRestored(t *testing.T, s *Server, claims int) {
	t.Helper()
	snapshot := s.Store().Snapshot()
	if snapshot.Epoch() == 0 || countClaims(snapshot) != claims {
		t.Fatalf("epoch %d and %d claims, want a new epoch and %d", snapshot.Epoch(), countClaims(snapshot), claims)
	}
	_, err := s.Propose(bounded(t), reserve("newcomer", 0, "solo"))
	if _, refused := errors.AsType[*structs.Refusal](err); !refused {
		t.Fatalf("a claim before the nodes have rejoined gives %v", err)
	}
}
