package control

import (
	"crypto/rand"
	"slices"
	"testing"
	"time"

	"github.com/volclaim/volclaim/internal/change"
	"github.com/volclaim/volclaim/internal/private"
	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
)

const allFeatures = structs.FeatureNeedsController | structs.FeatureController | structs.FeatureCreate | structs.FeatureAttach |
	structs.FeatureSnapshot | structs.FeatureExpand

// rig commits each proposal at once, and leaves each call open until the test answers it.
type rig struct {
	t     testing.TB
	store *state.Store
	level structs.Level
	cfg   Config
	core  *Core
	// changes takes what the core is to note.
	changes func() []change.Key
	now     time.Time
	wake    time.Time
	open    []Action
	// refuse may fail a proposal in the log's place.
	refuse func(structs.Command) error
	// unchecked leaves out the look at every row after each step.
	unchecked bool
}

func newRig(t testing.TB, cfg Config) *rig { return newRigAt(t, structs.NewestLevel(), cfg) }

func newRigAt(t testing.TB, level structs.Level, cfg Config) *rig {
	r := &rig{t: t, level: level, store: state.NewStore(), cfg: cfg, now: time.Unix(1e9, 0)}
	_, r.changes = r.store.Internal(private.Access{}).WatchWork()
	r.elect()
	return r
}

func (r *rig) elect() {
	r.cfg.Term++
	r.core, r.open = New(r.cfg), nil
	r.step()
}

func (r *rig) apply(command structs.Command) error {
	seen := r.store.Snapshot().Index()
	return r.store.Apply(state.Entry{Index: seen + 1, Term: r.cfg.Term, Proposal: structs.Proposal{
		ID: structs.RequestID(rand.Text()), Seen: seen, Time: structs.TimestampOf(r.now), Level: r.level, Command: command,
	}})[0].Err()
}

func (r *rig) do(commands ...structs.Command) {
	r.t.Helper()
	for _, command := range commands {
		if err := r.apply(command); err != nil {
			r.t.Fatal(err)
		}
	}
	r.step()
}

func (r *rig) step(results ...Result) {
	r.t.Helper()
	for range 100 + r.store.Snapshot().Index() {
		var actions []Action
		actions, r.wake = r.stepOnce(results...)
		if !r.unchecked {
			r.wantNothingOverlooked()
		}
		results = nil
		for _, action := range actions {
			if action.Call != nil {
				r.open = append(r.open, action)
			} else if r.refuse == nil || r.refuse(action.Command) == nil {
				results = append(results, Result{ID: action.ID, Err: r.apply(action.Command)})
			} else {
				results = append(results, Result{ID: action.ID, Err: r.refuse(action.Command)})
			}
		}
		if len(results) == 0 {
			return
		}
	}
	r.t.Fatal("the controller proposes without end")
}

func (r *rig) stepOnce(results ...Result) ([]Action, time.Time) {
	r.core.Note(r.changes()...)
	return r.core.Step(r.store.Snapshot(), r.now, results...)
}

// wantNothingOverlooked holds the agenda to its naive twin, which looks at every row in each step.
func (r *rig) wantNothingOverlooked() {
	r.t.Helper()
	r.core.Note(change.Key{Kind: change.All})
	actions, wake := r.stepOnce()
	if len(actions) > 0 {
		r.t.Fatalf("the step has overlooked %#v %+v", actions[0].Command, actions[0].Call)
	}
	if !wake.IsZero() && (r.wake.IsZero() || wake.Before(r.wake)) {
		r.t.Fatalf("the step asked for the next at %v, and a row is due at %v", r.wake, wake)
	}
}

// pass lets time go by, and steps only when the core asked for it.
func (r *rig) pass(d time.Duration) {
	r.t.Helper()
	end := r.now.Add(d)
	for !r.wake.IsZero() && !r.wake.After(end) {
		r.now = r.wake
		r.step()
	}
	r.now = end
}

func (r *rig) wantOpen(want ...Op) {
	r.t.Helper()
	var got []Op
	for _, action := range r.open {
		got = append(got, action.Call.Op)
	}
	if !slices.Equal(got, want) {
		r.t.Fatalf("the calls in flight are %v, want %v", got, want)
	}
}

// answer replies to the oldest open call of an op.
func (r *rig) answer(op Op, reply Reply) Action {
	r.t.Helper()
	at := slices.IndexFunc(r.open, func(a Action) bool { return a.Call.Op == op })
	if at < 0 {
		r.t.Fatalf("no %s is in flight", op)
	}
	action := r.open[at]
	r.open = slices.Delete(r.open, at, at+1)
	r.step(Result{ID: action.ID, Reply: reply})
	return action
}

// ready creates volumes, whose external IDs are their IDs.
func (r *rig) ready(ids ...structs.VolumeID) {
	r.t.Helper()
	for _, id := range ids {
		r.do(register(spec(id)))
		r.answer(OpCreate, Reply{Outcome: Done, ExternalID: structs.ExternalID(id)})
	}
}

func (r *rig) volume(id structs.VolumeID) *structs.Volume { return r.store.Snapshot().Volume(key(id)) }

func (r *rig) attachment(id structs.VolumeID, node structs.NodeID) *structs.Attachment {
	return r.store.Snapshot().Attachment(structs.AttachmentKey{Volume: key(id), Node: node})
}

func key(id structs.VolumeID) structs.VolumeKey {
	return structs.VolumeKey{Namespace: structs.DefaultNamespace, ID: id}
}

func spec(id structs.VolumeID) structs.VolumeSpec {
	return structs.VolumeSpec{
		ID: id, Plugin: "disk", Capabilities: []structs.Capability{{AccessMode: structs.MultiNodeMultiWriter, AttachmentMode: structs.FileSystem}},
	}
}

func register(specs ...structs.VolumeSpec) structs.Command {
	return &structs.RegisterVolumes{Volumes: specs}
}

func report(node structs.NodeID, plugin structs.PluginReport) structs.Command {
	plugin.ID = "disk"
	return &structs.ReportNodes{Nodes: []structs.NodeReport{{ID: node, Plugins: []structs.PluginReport{plugin}}}}
}

func healthy(node structs.NodeID, features structs.Features) structs.Command {
	return report(node, structs.PluginReport{Healthy: true, Features: features})
}

func worker(node structs.NodeID) structs.Command {
	return healthy(node, structs.FeatureNeedsController)
}

func owner(id structs.VolumeID, node structs.NodeID) structs.OwnerID {
	return structs.OwnerID(string(id) + "@" + string(node))
}

func reserve(id structs.VolumeID, node structs.NodeID) structs.Command {
	return &structs.Reserve{Requests: []structs.Request{{
		Owner: structs.Owner{ID: owner(id, node)}, Node: node, Volumes: []structs.VolumeRequest{{Source: id}},
	}}}
}

func release(id structs.VolumeID, node structs.NodeID) structs.Command {
	return &structs.Release{Owners: []structs.OwnerID{owner(id, node)}}
}

func expand(id structs.VolumeID, bytes int64) structs.Command {
	return &structs.ExpandVolume{Volume: key(id), Capacity: structs.CapacityRange{MinBytes: bytes}}
}

func ended(outcome Outcome) Reply { return Reply{Outcome: outcome, Message: string(outcome)} }
