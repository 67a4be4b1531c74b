package journal

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.etcd.io/bbolt"

	"github.com/volclaim/volclaim/csimanager/internal/mounter"
	"github.com/volclaim/volclaim/structs"
)

// filled returns an open journal with count records.
func filled(t *testing.T, count structs.Generation) (j *Journal, records []mounter.Record) {
	j, _, err := Open(fileOf(t, nil), "n1")
	check(t, err)
	for generation := range count {
		r := golden()[0]
		r.Disk.Generation = generation
		check(t, save(j, &r))
		records = append(records, r)
	}
	return j, records
}

func bytesOf(t *testing.T, path string) []byte {
	content, err := os.ReadFile(path)
	check(t, err)
	return content
}

func namesFileAndRemedy(err error, path string) bool {
	return err != nil && strings.Contains(err.Error(), path) && strings.Contains(err.Error(), remedy)
}

// refused reports whether a journal with this content is refused. If not, it must hold want.
func refused(t *testing.T, path string, content []byte, want []mounter.Record) bool {
	t.Helper()
	check(t, os.WriteFile(path, content, 0o600))
	records, err := read(path)
	switch {
	case err == nil && !cmp.Equal(records, want):
		t.Fatalf("it opened without a word, with other records:\n%s", cmp.Diff(want, records))
	case err != nil && !namesFileAndRemedy(err, path):
		t.Fatalf("the error lacks the file or the remedy: %v", err)
	case err != nil && !bytes.Equal(bytesOf(t, path), content):
		t.Fatalf("the file was changed, and refused with %v", err)
	}
	return err != nil
}

func TestFlippedBitOrCutIsRefusedOrHarmless(t *testing.T) {
	// No records, a bucket that is stored inline, and one with a branch.
	for _, count := range []structs.Generation{0, 1, 30} {
		j, want := filled(t, count)
		check(t, j.Close())
		whole, random, refusals := bytesOf(t, j.path), rand.New(rand.NewPCG(uint64(count), 0)), 0
		used := len(bytes.TrimRight(whole, "\x00"))
		for round := range 600 {
			content, at := bytes.Clone(whole), random.IntN(used)
			if round%4 != 0 {
				at = at - at%os.Getpagesize() + random.IntN(128) // Where a page has its structure.
			}
			if content[at] ^= 1 << random.IntN(8); round%20 == 0 {
				content = whole[:at]
			}
			if refused(t, j.path, content, want) {
				refusals++
			}
		}
		if refusals < 50 {
			t.Errorf("with %d records, only %d changes were refused", count, refusals)
		}
	}
}

func TestJournalCutToNothingIsRefusedUntilItIsRemoved(t *testing.T) {
	j, want := filled(t, 1)
	check(t, j.Close())
	if !refused(t, j.path, nil, want) {
		t.Error("it opened")
	}
	check(t, os.Remove(j.path))
	if records, err := read(j.path); err != nil || len(records) > 0 {
		t.Errorf("after the remedy, got %v, %v", records, err)
	}
}

func TestPageOfRecordsWhoseWriteWasDroppedIsRefused(t *testing.T) {
	j, want := filled(t, 6)
	want[5].Index++
	check(t, save(j, &want[5]))
	before := bytesOf(t, j.path)
	want[5].Index++
	check(t, save(j, &want[5]))
	check(t, j.Close())
	after, size, refusals := bytesOf(t, j.path), os.Getpagesize(), 0
	for at := 2 * size; at < len(before); at += size {
		if stale := before[at : at+size]; bytes.Contains(stale, []byte("nas/files")) &&
			refused(t, j.path, slices.Concat(after[:at], stale, after[at+size:]), want) {
			refusals++
		}
	}
	if refusals == 0 {
		t.Error("no page of records was put back")
	}
}

func TestReleaseThatKnowsNoTallyMayWriteInBetween(t *testing.T) {
	j, want := filled(t, 3)
	check(t, j.Close())
	db, err := bbolt.Open(j.path, 0o600, nil)
	check(t, err)
	check(t, db.Update(func(tx *bbolt.Tx) error { return tx.Bucket([]byte(recordsBucket)).Delete(keyOf(0)) }))
	check(t, db.Close())

	j, records, err := Open(j.path, "n1")
	check(t, err)
	check(t, errors.Join(erase(j, 1), j.Close()))
	later, err := read(j.path)
	check(t, err)
	if !cmp.Equal(records, want[1:]) || !cmp.Equal(later, want[2:]) {
		t.Errorf("got %v, and after a write %v", records, later)
	}
}

func TestJournalCutWhileOpenFailsEachWriteAndHangsNone(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows can't cut a mapped file")
	}
	j, _ := filled(t, 3)
	check(t, os.Truncate(j.path, 0))
	for i, err := range []error{erase(j, 0), erase(j, 1), j.Close()} {
		if !namesFileAndRemedy(err, j.path) {
			t.Errorf("call %d gave %v", i, err)
		}
	}
}
