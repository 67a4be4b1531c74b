package state_test

import (
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
)

func woken(w *state.Watch) bool {
	select {
	case <-w.C:
		return true
	default:
		return false
	}
}

// addresses identifies rows, so that one that is written again counts as changed.
func addresses[T any](rows ...*T) string { return fmt.Sprint(rows) }

// watchedRows returns the rows behind each of some topics.
func watchedRows(s *state.Snapshot) map[state.Topic]string {
	rows := map[state.Topic]string{}
	for _, id := range []structs.NodeID{"n1", "n2"} {
		view := s.NodeView(id)
		rows[state.NodeTopic(id)] = addresses(view.Node) + addresses(view.Allocations...) + addresses(view.Claims...) +
			addresses(view.Attachments...) + addresses(view.Drivers...) + addresses(view.Conditions...)
	}
	for _, id := range []structs.OwnerID{"a", "a2"} {
		rows[state.OwnerTopic(id)] = addresses(s.Allocation(id)) + addresses(s.Hold(id))
		if p := s.Placement(id); p != nil {
			rows[state.OwnerTopic(id)] += addresses(p.Claims...)
		}
	}
	snapshots := slices.Collect(s.VolumeSnapshots())
	for _, k := range []structs.VolumeKey{key("data"), key("data-2")} {
		own := slices.DeleteFunc(slices.Clone(snapshots), func(v *structs.VolumeSnapshot) bool {
			return v.Volume != k.ID || v.Key.Namespace != k.Namespace
		})
		rows[state.VolumeTopic(k)] = addresses(s.Volume(k)) + addresses(own...) +
			addresses(slices.Collect(s.ClaimsOfVolume(k))...) + addresses(slices.Collect(s.AttachmentsOfVolume(k))...)
		for c := range s.Conditions(k) {
			if c.Volume == k {
				rows[state.VolumeTopic(k)] += addresses(c)
			}
		}
		for h := range s.Holds() {
			if slices.ContainsFunc(h.Claims, func(c structs.Claim) bool { return c.Volume == k || c.Source() == k }) {
				rows[state.VolumeTopic(k)] += addresses(h)
			}
		}
	}
	work := addresses(snapshots...) + addresses(slices.Collect(s.Classes())...) + addresses(slices.Collect(s.Volumes())...) +
		addresses(slices.Collect(s.Sweeps())...) + addresses(slices.Collect(s.UnsettledAttachments())...)
	work += addresses(slices.Collect(s.Holds())...)
	for facts := range s.Nodes() {
		work += addresses(facts.Node())
	}
	rows[state.WorkTopic()] = work
	return rows
}

// mayUndoItself reports whether a later part of a command can take back what an earlier one wrote.
func mayUndoItself(command structs.Command) bool {
	switch c := command.(type) {
	case *structs.Commit, *structs.ReportSteps:
		return true
	case *structs.Reserve:
		return len(c.Requests) > 1 && slices.ContainsFunc(c.Requests, func(r structs.Request) bool { return r.Exact })
	}
	return false
}

func TestWatchesWakeExactlyWhenTheirRowsChange(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		play(t, func(store *state.Store, entry state.Entry) structs.Result {
			watches, before := map[state.Topic]*state.Watch{}, watchedRows(store.Snapshot())
			for topic := range before {
				watches[topic] = store.Watch(topic)
				defer watches[topic].Close()
			}
			result := applyOne(store, entry)
			for topic, after := range watchedRows(store.Snapshot()) {
				changed, woke := before[topic] != after, woken(watches[topic])
				// Work is also woken by the end of an attachment, which its rows don't show.
				if changed && !woke || woke && !changed && topic != state.WorkTopic() && !mayUndoItself(entry.Command) {
					t.Fatalf("%T %+v on topic %v: changed is %v, and woken is %v", entry.Command, entry.Command, topic, changed, woke)
				}
			}
			return result
		})
	})
}
