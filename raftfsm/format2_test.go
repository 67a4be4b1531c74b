package raftfsm

import (
	"bytes"
	"flag"
	"fmt"
	"os"
	"reflect"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/volclaim/volclaim/raftfsm/seal"
	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
)

var recordFormat2 = flag.Bool("record-format2", false, "write testdata/format2 anew, which is right only until format 2 is released")

// The files hold one state: in format 2, the same under the key of sealedDir, and with rows as format 1 has them.
const compactDir = "testdata/format2/"

func compactGolden(name string) []byte { return must(os.ReadFile(compactDir + name)) }

func rowsIn(section []byte) []state.Row {
	return slices.Collect(must(ReadSnapshot(bytes.NewReader(section))).Rows())
}

func recordCompactGolden(t *testing.T, keys *seal.Keyring) {
	_, final := recordStory(t, story.tellLevel2)
	var backup bytes.Buffer
	w := keys.NewWriter(&backup)
	check(t, WriteSnapshot(w, final))
	check(t, w.Close())
	check(t, os.MkdirAll(compactDir, 0o755))
	for name, data := range map[string][]byte{"snapshot.bin": bytesOf(final), "backup.bin": backup.Bytes(), "msgpack.bin": inFormat1(final)} {
		check(t, os.WriteFile(compactDir+name, data, 0o644))
	}
}

func TestFormat2(t *testing.T) {
	keys := must(seal.LoadKeyring(sealedDir + "/keys.txt"))
	if *recordFormat2 {
		recordCompactGolden(t, keys)
	}
	golden := compactGolden("snapshot.bin")
	t.Run("the snapshot has the recorded rows, and their secrets", func(t *testing.T) {
		snapshot := must(ReadSnapshot(bytes.NewReader(golden)))
		requireState(t, snapshot, compactGolden("msgpack.bin"))
		if got := snapshot.Class("fast").Secrets.Inline["password"].Reveal(); got != "correct horse" || versionOf(golden) != 2 {
			t.Errorf("the password is %q in format %d", got, versionOf(golden))
		}
	})
	t.Run("the recorded rows give the recorded bytes", func(t *testing.T) {
		if !bytes.Equal(bytesOf(must(ReadSnapshot(bytes.NewReader(compactGolden("msgpack.bin"))))), golden) {
			t.Error("this build writes other bytes")
		}
	})
	t.Run("the sealed backup founds a cluster", func(t *testing.T) {
		s, err := OpenBackup(bounded(t), Config{Dir: t.TempDir(), Keys: keys}, bytes.NewReader(compactGolden("backup.bin")))
		check(t, err)
		defer func() { check(t, s.Close()) }()
		if got, want := countClaims(s.Store().Snapshot()), countClaims(must(ReadSnapshot(bytes.NewReader(golden)))); got != want || got == 0 {
			t.Errorf("it has %d claims, want %d", got, want)
		}
	})
}

func TestFormat2IsWrittenOnlyFromLevel2(t *testing.T) {
	store := state.NewStore()
	if got := versionOf(bytesOf(store.Snapshot())); got != 1 {
		t.Errorf("an empty state, whose log may be shared with older builds, is in format %d", got)
	}
	must(New(store).Apply(goldenLog(t)...))
	if got := bytesOf(store.Snapshot()); !bytes.Equal(got, inFormat1(store.Snapshot())) {
		t.Errorf("a state at level 1 is in format %d, and not as the first release writes it", versionOf(got))
	}
	propose(t, store, &structs.RaiseLevel{To: 2})
	got := bytesOf(store.Snapshot())
	if diff := cmp.Diff(rowsIn(inFormat1(store.Snapshot())), rowsIn(got)); diff != "" || versionOf(got) != 2 {
		t.Errorf("a state at level 2 is in format %d (-want +got):\n%s", versionOf(got), diff)
	}
}

func stateWithClassOfManyHosts(t *testing.T, volumes int) *state.Snapshot {
	class, specs := structs.Class{ID: "local", Plugin: "disk"}, register()
	for i := range 200 {
		class.Topologies = append(class.Topologies, structs.Topology{"kubernetes.io/hostname": fmt.Sprint("worker-", i)})
	}
	for i := range volumes {
		spec := volumeSpec(structs.VolumeID(fmt.Sprint("v", i)), structs.SingleNodeWriter)
		spec.Plugin, spec.ExternalID, spec.Class = "", "", class.ID
		specs.Volumes = append(specs.Volumes, spec)
	}
	store := state.NewStore()
	propose(t, store, &structs.RegisterClass{Class: class}, specs)
	return store.Snapshot()
}

func TestSnapshotDoesNotRepeatAClassForItsVolumes(t *testing.T) {
	few, more := bytesOf(stateWithClassOfManyHosts(t, 10)), bytesOf(stateWithClassOfManyHosts(t, 110))
	if each := (len(more) - len(few)) / 100; each > 200 || bytes.Count(more, []byte("worker-199")) != 1 {
		t.Errorf("each volume takes %d bytes, and a host is named %d times", each, bytes.Count(more, []byte("worker-199")))
	}
}

func TestLoadedVolumesShareTheirClassInEitherFormat(t *testing.T) {
	snapshot := stateWithClassOfManyHosts(t, 2)
	for _, section := range [][]byte{inFormat1(snapshot), bytesOf(snapshot)} {
		loaded := must(ReadSnapshot(bytes.NewReader(section)))
		a, b := loaded.Volume(key("v0")), loaded.Volume(key("v1"))
		hosts := func(c *structs.Class) uintptr { return reflect.ValueOf(c.Topologies).Pointer() }
		if a.Status.Class != b.Status.Class || hosts(a.Status.Class) != hosts(loaded.Class("local")) || len(a.Status.Class.Topologies) != 200 {
			t.Errorf("in format %d each volume has a copy of its class", versionOf(section))
		}
	}
}
