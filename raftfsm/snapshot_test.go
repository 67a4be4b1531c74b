package raftfsm

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"sync"
	"testing"
	"testing/iotest"

	"github.com/volclaim/volclaim/internal/wire"
	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
)

// The format is spelled out again, so that these tests notice a change to it.
const (
	snapshotMagic = "volclaim-snapshot"
	wordBytes     = 4
	headerBytes   = len(snapshotMagic) + 1 + wordBytes
)

func storeWithClaims(t *testing.T, claims int) *state.Store {
	store := state.NewStore()
	propose(t, store, setUp()...)
	claimShared(t, store, 0, claims)
	return store
}

// manyClaims take more than three frames.
const manyClaims = 2000

var stateOfManyClaims = sync.OnceValue(func() *state.Snapshot {
	store, claims := state.NewStore(), &structs.Reserve{}
	for i := range manyClaims {
		claims.Requests = append(claims.Requests, request(fmt.Sprintf("%064d", i), i%3, "shared"))
	}
	for _, command := range append(setUp(), claims) {
		must(store.Propose(context.Background(), command))
	}
	return store.Snapshot()
})

func versionOf(section []byte) byte { return section[len(snapshotMagic)] }

// inFormat1 writes a state of any level as the first release would.
func inFormat1(s *state.Snapshot) []byte {
	var rows []byte
	for row := range s.Rows() {
		data := must(wire.Marshal(row))
		rows = append(binary.BigEndian.AppendUint32(rows, uint32(len(data))), data...)
	}
	return sectionOf(1, rows)
}

// framesOf returns each frame with its length and checksum.
func framesOf(section []byte) (frames [][]byte) {
	for rest := section[headerBytes:]; len(rest) > 0; {
		n := 2*wordBytes + int(binary.BigEndian.Uint32(rest))
		frames, rest = append(frames, rest[:n]), rest[n:]
	}
	return frames
}

func rowsOf(section []byte) (rows []byte) {
	for _, frame := range framesOf(section) {
		rows = append(rows, frame[wordBytes:len(frame)-wordBytes]...)
	}
	return rows
}

// sectionOf wraps any bytes as rows, with correct checksums.
func sectionOf(version byte, rows []byte) []byte {
	section, sum := wire.AppendChecksum(append([]byte(snapshotMagic), version)), uint32(0)
	for _, content := range [][]byte{rows, nil} {
		frame := append(binary.BigEndian.AppendUint32(nil, uint32(len(content))), content...)
		sum = wire.Checksum(sum, frame)
		section = binary.BigEndian.AppendUint32(append(section, frame...), sum)
	}
	return section
}

func TestRestoreReadsNoBytePastItsSection(t *testing.T) {
	section := bytesOf(stateOfManyClaims())
	r := bytes.NewReader(append(section, "the host's own section"...))
	store := state.NewStore()
	check(t, New(store).Restore(iotest.HalfReader(r)))
	if rest := string(must(io.ReadAll(r))); rest != "the host's own section" || countClaims(store.Snapshot()) != manyClaims {
		t.Errorf("%d claims are restored, and %q is left", countClaims(store.Snapshot()), rest)
	}
}

func TestRestoreWakesWatchers(t *testing.T) {
	store := state.NewStore()
	watch := store.Watch(state.VolumeTopic(key("shared")))
	defer watch.Close()
	check(t, New(store).Restore(bytes.NewReader(bytesOf(storeWithClaims(t, 1).Snapshot()))))
	if len(watch.C) == 0 {
		t.Error("the watcher sleeps on")
	}
}

func TestDamagedSnapshotChangesNothing(t *testing.T) {
	store := storeWithClaims(t, 2)
	fsm, before := New(store), store.Snapshot()
	refuse := func(what string, at int, section []byte) {
		t.Helper()
		if err := fsm.Restore(bytes.NewReader(section)); !errors.Is(err, ErrDamaged) || store.Snapshot() != before {
			t.Fatalf("%s at %d gives %v; state changed: %t", what, at, err, store.Snapshot() != before)
		}
	}
	small := state.NewStore()
	propose(t, small, reportNodes(1))
	for _, section := range [][]byte{inFormat1(small.Snapshot()), bytesOf(small.Snapshot())} {
		for i := range section {
			refuse("a cut", i, section[:i])
			flipped := bytes.Clone(section)
			flipped[i] ^= 1 << (i % 8)
			refuse("a flipped bit", i, flipped)
		}
	}

	section := bytesOf(stateOfManyClaims())
	frames := framesOf(section)
	if len(frames) < 4 {
		t.Fatalf("only %d frames", len(frames))
	}
	for i := range frames {
		refuse("a lost frame", i, slices.Concat(section[:headerBytes], slices.Concat(slices.Delete(slices.Clone(frames), i, i+1)...)))
	}
	refuse("a claim on no volume", 0, sectionOf(1, bytes.Replace(rowsOf(inFormat1(before)), []byte("\xa6shared"), []byte("\xa6shaped"), 1)))
}

func TestNewerSnapshotStopsTheFSM(t *testing.T) {
	_, snapshot := recordStory(t, story.tellLevel2)
	rows := rowsOf(bytesOf(snapshot))
	for name, section := range map[string][]byte{
		"version":                 sectionOf(3, rows),
		"kind of row":             sectionOf(2, bytes.Replace(rows, []byte("\x1ereceipt"), []byte("\x1einvoice"), 1)),
		"kind of row in format 1": sectionOf(1, bytes.Replace(rowsOf(goldenSnapshot()), []byte("\xa7receipt"), []byte("\xa7invoice"), 1)),
	} {
		fsm := New(state.NewStore())
		if err := fsm.Restore(bytes.NewReader(section)); !errors.Is(err, ErrUnknownFormat) || fsm.Err() == nil {
			t.Errorf("a new %s gives %v, and the FSM says %v", name, err, fsm.Err())
		}
	}
}

func TestReadErrorIsNotTakenForDamage(t *testing.T) {
	failure := errors.New("connection reset")
	_, err := ReadSnapshot(io.MultiReader(bytes.NewReader(goldenSnapshot()[:100]), iotest.ErrReader(failure)))
	if !errors.Is(err, failure) || errors.Is(err, ErrDamaged) {
		t.Errorf("got %v", err)
	}
}

func TestFalseFrameLengthAllocatesNothing(t *testing.T) {
	section := append(goldenSnapshot()[:headerBytes], 0xff, 0xff, 0xff, 0xff, 0)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err := ReadSnapshot(bytes.NewReader(section))
	runtime.ReadMemStats(&after)
	if allocated := after.TotalAlloc - before.TotalAlloc; !errors.Is(err, ErrDamaged) || allocated > 64<<20 {
		t.Errorf("got %v after allocating %d bytes", err, allocated)
	}
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(data []byte) (int, error) { return f(data) }

func TestWritersDoNotWaitForASnapshotNorShowInIt(t *testing.T) {
	store := state.NewStore()
	store.Restore(stateOfManyClaims())
	snapshot := must(New(store).Snapshot())
	want, claims := bytesOf(snapshot), 0
	var got bytes.Buffer
	check(t, WriteSnapshot(writerFunc(func(data []byte) (int, error) {
		claimShared(t, store, claims, claims+1)
		claims++
		return got.Write(data)
	}), snapshot))
	if !bytes.Equal(got.Bytes(), want) || claims < 4 {
		t.Errorf("the snapshot changed, or wasn't streamed: %d writes", claims)
	}
}

func TestEachFailedWriteFailsTheSnapshot(t *testing.T) {
	snapshot, failure := stateOfManyClaims(), errors.New("disk full")
	for failing := range 1 + len(framesOf(bytesOf(snapshot))) {
		writes := 0
		err := WriteSnapshot(writerFunc(func(data []byte) (int, error) {
			if writes++; writes-1 == failing {
				return 0, failure
			}
			return len(data), nil
		}), snapshot)
		if !errors.Is(err, failure) {
			t.Errorf("write %d failed, and the result is %v", failing, err)
		}
	}
}

// FuzzReadSnapshot reads its input as a section, and as the rows of a section
// whose checksums are right.
func FuzzReadSnapshot(f *testing.F) {
	for _, section := range [][]byte{goldenSnapshot(), compactGolden("snapshot.bin"), bytesOf(state.NewStore().Snapshot())} {
		f.Add(section)
		f.Add(rowsOf(section))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, section := range [][]byte{data, sectionOf(1, data), sectionOf(2, data)} {
			snapshot, err := ReadSnapshot(bytes.NewReader(section))
			if errors.Is(err, ErrDamaged) || errors.Is(err, ErrUnknownFormat) {
				continue
			}
			check(t, err)
			check(t, snapshot.CheckInvariants())
			written := bytesOf(snapshot)
			if again := bytesOf(must(ReadSnapshot(bytes.NewReader(written)))); !bytes.Equal(again, written) {
				t.Fatal("the state changes when it is written and read")
			}
		}
	})
}
