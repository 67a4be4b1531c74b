package journal

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.etcd.io/bbolt"

	"github.com/volclaim/volclaim/csimanager/internal/mounter"
	"github.com/volclaim/volclaim/structs"
)

// golden is what testdata/format-1.db holds. Neither may ever change.
func golden() []mounter.Record {
	claim := func(owner structs.OwnerID, generation structs.Generation) structs.ClaimRef {
		return structs.ClaimRef{Key: structs.ClaimKey{Owner: owner, Name: "data"}, Generation: generation}
	}
	return []mounter.Record{{
		Disk: mounter.Disk{
			Volume: structs.VolumeKey{Namespace: "shop", ID: "files"}, Generation: 7, Plugin: "nfs", ExternalID: "nas/files", Staging: "7-files",
		},
		Epoch: 3, Index: 41,
		Targets: []mounter.Target{
			{Claim: claim("web", 8), Dir: "8-web", ReadOnly: true, Handed: true, OwnerClaims: 2},
			{Claim: claim("old", 9), Dir: "9-old", Handed: true, OwnerClaims: 1, Leaving: mounter.Fenced},
		},
	}, {
		Disk:  mounter.Disk{Volume: structs.VolumeKey{Namespace: "default", ID: "raw"}, Generation: 300, Plugin: "ebs", ExternalID: "vol-1", Block: true},
		Index: 52,
	}}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func goldenBytes(t *testing.T) []byte {
	content, err := os.ReadFile("testdata/format-1.db")
	check(t, err)
	return content
}

func fileOf(t *testing.T, content []byte) string {
	path := filepath.Join(t.TempDir(), "journal.db")
	check(t, os.WriteFile(path, content, 0o644))
	return path
}

func read(path string) ([]mounter.Record, error) {
	j, records, err := Open(path, "n1")
	if err != nil {
		return nil, err
	}
	return records, j.Close()
}

func TestFormatOneStaysReadable(t *testing.T) {
	records, err := read(fileOf(t, goldenBytes(t)))
	check(t, err)
	if diff := cmp.Diff(golden(), records); diff != "" {
		t.Error(diff)
	}
}

func TestConcurrentWritesAllLast(t *testing.T) {
	path := filepath.Join(t.TempDir(), "journal.db")
	j, _, err := Open(path, "n1")
	check(t, err)
	var want []mounter.Record
	var writers sync.WaitGroup
	for i := range structs.Generation(300) {
		first, second := golden()[1], golden()[0]
		first.Disk.Generation, second.Disk.Generation = i, i
		if i%3 != 0 {
			want = append(want, second)
		}
		writers.Go(func() {
			err := errors.Join(save(j, &first), save(j, &second))
			if i%3 == 0 {
				err = errors.Join(err, erase(j, i), erase(j, i))
			}
			if err != nil {
				t.Error(err)
			}
		})
	}
	writers.Wait()
	check(t, j.Close())
	if erase(j, 1) == nil {
		t.Error("a closed journal took a write")
	}
	records, err := read(path)
	check(t, err)
	if diff := cmp.Diff(want, records); diff != "" {
		t.Error(diff)
	}
}

func TestJournalIsPrivateAndHasOneUser(t *testing.T) {
	path := fileOf(t, nil)
	j, _, err := Open(path, "n1")
	check(t, err)
	if _, err := read(path); !errors.Is(err, structs.ErrInUse) {
		t.Errorf("a second open gave %v", err)
	}
	check(t, j.Close())
	if info, err := os.Stat(path); err != nil || runtime.GOOS != "windows" && info.Mode().Perm() != 0o600 {
		t.Errorf("the file is %v, %v", info, err)
	}
	if _, _, err := Open(path, "n2"); err == nil || !strings.Contains(err.Error(), `belongs to node "n1"`) {
		t.Errorf("another node got %v", err)
	}
}

func TestUnreadableJournalIsRefusedAndLeftAsItIs(t *testing.T) {
	edited := func(edit func(meta, records *bbolt.Bucket) error) []byte {
		path := fileOf(t, goldenBytes(t))
		db, err := bbolt.Open(path, 0o600, nil)
		check(t, err)
		check(t, db.Update(func(tx *bbolt.Tx) error { return edit(tx.Bucket([]byte(metaBucket)), tx.Bucket([]byte(recordsBucket))) }))
		check(t, db.Close())
		content, err := os.ReadFile(path)
		check(t, err)
		return content
	}
	for want, content := range map[string][]byte{
		"has format 3":      edited(func(meta, _ *bbolt.Bucket) error { return meta.Put([]byte(formatKey), []byte("3")) }),
		"no format version": edited(func(meta, _ *bbolt.Bucket) error { return meta.Delete([]byte(formatKey)) }),
		"outside the node's": edited(func(_, records *bbolt.Bucket) error {
			value, _ := encode(&mounter.Record{Disk: mounter.Disk{Staging: "../etc"}})
			return records.Put(keyOf(0), value)
		}),
		"checksum is wrong": bytes.ReplaceAll(goldenBytes(t), []byte("vol-1"), []byte("vol-2")),
		"damaged":           []byte(strings.Repeat("not a journal\n", 1000)),
	} {
		path := fileOf(t, content)
		if _, err := read(path); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), path) {
			t.Errorf("got %v, want %q and the path", err, want)
		}
		if after, _ := os.ReadFile(path); !bytes.Equal(after, content) {
			t.Errorf("%s: the file was changed", want)
		}
	}
}

func TestLostPageIsRefusedOrHarmless(t *testing.T) {
	const page = 4096
	whole := goldenBytes(t)
	for start := 0; start < len(whole); start += page {
		for name, content := range map[string][]byte{
			"zeroed":  slices.Concat(whole[:start], make([]byte, page), whole[start+page:]),
			"cut off": whole[:start+page/2],
		} {
			t.Run(fmt.Sprint(name, " at ", start), func(t *testing.T) {
				records, err := read(fileOf(t, content))
				if err == nil && !cmp.Equal(records, golden()) || err != nil && !strings.Contains(err.Error(), "damaged") {
					t.Errorf("got %v, %v", records, err)
				}
			})
		}
	}
}

// Release 5e7eb9b refuses any format but 1.
func TestFormatIsTwoOnlyWhileARecordIsShared(t *testing.T) {
	j, _, err := Open(fileOf(t, goldenBytes(t)), "n1")
	check(t, err)
	defer j.Close()
	adopted := mounter.Path{Given: "/mnt/data", Real: "/mnt/data"}
	for i, step := range []struct {
		record mounter.Record
		format string
	}{
		{mounter.Record{Disk: mounter.Disk{Generation: 100, Staging: "a", StagedAt: adopted}}, "2"},
		{mounter.Record{Disk: mounter.Disk{Generation: 101}, Targets: []mounter.Target{{Dir: "b", At: adopted}}}, "2"},
		{mounter.Record{Disk: mounter.Disk{Generation: 100}}, "2"},
		{mounter.Record{Disk: mounter.Disk{Generation: 101}}, "1"},
		{mounter.Record{Disk: mounter.Disk{Generation: 101, Foreign: true}}, "2"},
	} {
		check(t, save(j, &step.record))
		if got := formatOf(t, j); got != step.format {
			t.Errorf("after record %d the format is %s, want %s", i, got, step.format)
		}
	}
	if check(t, erase(j, 101)); formatOf(t, j) != "1" {
		t.Error("the format stays at 2 after the last shared record")
	}
}

func formatOf(t *testing.T, j *Journal) (format string) {
	check(t, j.db.View(func(tx *bbolt.Tx) error {
		format = string(tx.Bucket([]byte(metaBucket)).Get([]byte(formatKey)))
		return nil
	}))
	return format
}

func save(j *Journal, r *mounter.Record) error {
	return j.Write(Change{Generation: r.Disk.Generation, Record: r})
}

func erase(j *Journal, g structs.Generation) error { return j.Write(Change{Generation: g}) }
