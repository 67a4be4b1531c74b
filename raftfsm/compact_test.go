package raftfsm

import (
	"fmt"
	"strings"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/volclaim/volclaim/structs"
)

// megabyteCommand registers the same volumes each time.
func megabyteCommand() structs.Command {
	specs := make([]structs.VolumeSpec, 350)
	for i := range specs {
		specs[i] = volumeSpec(structs.VolumeID(fmt.Sprint("large-", i)), structs.SingleNodeWriter)
		specs[i].Parameters = map[string]string{"key": strings.Repeat("x", 3000)}
	}
	return register(specs...)
}

func TestFewLargeEntriesCallForASnapshotAndFewStayBehindIt(t *testing.T) {
	config := Config{Dir: t.TempDir()}
	s := openServer(t, config)
	command := megabyteCommand()
	for s.newestSnapshot().Index == 0 {
		if propose(t, s, command) > 300 {
			t.Fatal("300 MB of entries called for no snapshot")
		}
	}
	check(t, s.Compact(bounded(t)))
	var size int64
	for index := must(s.log.FirstIndex()); index <= must(s.log.LastIndex()); index++ {
		var log raft.Log
		check(t, s.disk.log.read(index, &log))
		size += entryBytes(&log)
	}
	if size > trailingBytes || size < trailingBytes/2 {
		t.Errorf("%d bytes stay behind the snapshot, want nearly %d", size, trailingBytes)
	}
	want := bytesOf(s.Store().Snapshot())
	check(t, s.Close())
	if got := bytesOf(openServer(t, config).Store().Snapshot()); string(got) != string(want) {
		t.Error("the state differs after a restart")
	}
}

func TestSnapshotOfALargeStateWaitsForAsMuchLog(t *testing.T) {
	s := openServer(t, Config{Dir: t.TempDir()})
	const stateBytes = snapshotBytes + 1<<20
	sink := must(s.disk.snapshots.Create(raft.SnapshotVersionMax, 1, 1, configurationOf(s.Peers()), 1, s.transport))
	must(sink.Write(make([]byte, stateBytes)))
	check(t, sink.Close())
	for grown, want := range map[int64]bool{snapshotBytes: false, stateBytes: true} {
		if s.growth.bytes.Store(grown); s.snapshotDue() != want {
			t.Errorf("after %d bytes of entries, a snapshot is due: %t", grown, !want)
		}
	}
	s.growth.bytes.Store(0)
}
