package control

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/volclaim/volclaim/structs"
)

// A shape makes n rows wait, and returns n commits or answers to go on beside them.
type shape struct {
	name  string
	setUp func(r *rig, n int) (next func(i int))
}

var shapes = []shape{
	{"attachments-wait-for-dead-plugin", func(r *rig, n int) func(int) {
		r.existing(n)
		r.reserveEach(n)
		return r.killPlugin()
	}},
	{"volumes-wait-for-dead-plugin", func(r *rig, n int) func(int) {
		next := r.killPlugin()
		r.do(register(listOf(n, func(i int) structs.VolumeSpec { return spec(numbered(i)) })...))
		return next
	}},
	{"snapshots-wait-for-dead-plugin", func(r *rig, n int) func(int) {
		r.existing(n)
		r.quietly(&structs.RegisterSnapshots{Snapshots: listOf(n, func(i int) structs.SnapshotSpec {
			return structs.SnapshotSpec{ID: structs.SnapshotID(numbered(i)), Volume: numbered(i)}
		})})
		return r.killPlugin()
	}},
	{"attachments-take-turns-on-a-node", func(r *rig, n int) func(int) {
		r.existing(n)
		r.reserveEach(n)
		r.step()
		return func(int) { r.answer(OpAttach, ended(Done)) }
	}},
	{"creates-take-turns-on-the-call-limit", func(r *rig, n int) func(int) {
		r.do(register(listOf(n, func(i int) structs.VolumeSpec { return spec(numbered(i)) })...))
		return func(i int) { r.answer(OpCreate, Reply{Outcome: Done, ExternalID: structs.ExternalID(numbered(i))}) }
	}},
	{"attachments-back-off", func(r *rig, n int) func(int) {
		r.existing(n)
		r.reserveEach(n)
		r.step()
		return func(int) { r.answer(OpAttach, ended(Unknown)) }
	}},
}

func (s shape) start(t testing.TB, n int) (r *rig, next func(int)) {
	r = newRig(t, Config{MaxCalls: 4})
	r.unchecked = true
	r.do(healthy("a", allFeatures), worker("b"))
	return r, s.setUp(r, n)
}

func numbered(i int) structs.VolumeID { return structs.VolumeID(fmt.Sprint("v", i)) }

func listOf[T any](n int, item func(int) T) (list []T) {
	for i := range n {
		list = append(list, item(i))
	}
	return list
}

// quietly commits without a step.
func (r *rig) quietly(command structs.Command) {
	r.t.Helper()
	if err := r.apply(command); err != nil {
		r.t.Fatal(err)
	}
}

// existing registers n validated volumes.
func (r *rig) existing(n int) {
	for i := range n {
		v := spec(numbered(i))
		v.ExternalID = structs.ExternalID(v.ID)
		r.quietly(register(v))
		r.quietly(&structs.FinishValidate{Volume: r.volume(v.ID).Ref(), Capabilities: v.Capabilities})
	}
}

func (r *rig) reserveEach(n int) {
	for i := range n {
		r.quietly(reserve(numbered(i), "b"))
	}
}

// killPlugin returns commits that help no row: a node's reports, and volumes of another plugin.
func (r *rig) killPlugin() func(int) {
	r.do(report("a", structs.PluginReport{Features: allFeatures}))
	r.wantOpen()
	return func(i int) {
		if i%2 == 0 {
			r.do(report("c", structs.PluginReport{Healthy: true, Features: structs.FeatureNeedsController, MaxVolumes: 1e6 + i}))
			return
		}
		other := spec("other-" + numbered(i))
		other.Plugin = "other"
		r.do(register(other))
	}
}

func TestStepLooksOnlyAtRowsThatChangedOrAreDue(t *testing.T) {
	const n = 200
	for _, s := range shapes {
		t.Run(s.name, func(t *testing.T) {
			r, next := s.start(t, n)
			before := r.core.looks
			for i := range n {
				next(i)
			}
			if looks := r.core.looks - before; looks == 0 || looks > 4*n {
				t.Errorf("%d commits beside as many rows that wait took %d looks", n, looks)
			}
			r.wantNothingOverlooked()
		})
	}
}

// BenchmarkGrowth times n commits beside n rows that wait, so ten times the n should take ten times as long.
func BenchmarkGrowth(b *testing.B) {
	for _, s := range shapes {
		for _, n := range []int{2000, 20000} {
			b.Run(fmt.Sprintf("%s/n=%d", s.name, n), func(b *testing.B) {
				for b.Loop() {
					b.StopTimer()
					_, next := s.start(b, n)
					b.StartTimer()
					for i := range n {
						next(i)
					}
				}
			})
		}
	}
}

// The look at every row comes only now and then, since it would mend a wait that was noted wrongly.
func TestAgendaOverlooksNothingInRandomHistories(t *testing.T) {
	for seed := range uint64(30) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			h := history{rig: newRig(t, Config{Seed: seed, MaxCalls: 1 + int(seed%3)}), Rand: rand.New(rand.NewPCG(seed, 0))}
			h.unchecked = true
			for range 400 {
				h.play()
				if h.IntN(3) == 0 {
					h.wantNothingOverlooked()
				}
			}
		})
	}
}

type history struct {
	*rig
	*rand.Rand
}

func oneOf[T any](h history, options ...T) T { return options[h.IntN(len(options))] }

func (h history) play() {
	switch n := h.IntN(100); {
	case n == 0:
		h.elect()
	case n < 10:
		h.pass(oneOf(h, time.Second, 10*time.Second, 7*time.Minute))
	case n < 55 && len(h.open) > 0:
		call := oneOf(h, h.open...).Call
		reply := ended(oneOf(h, Done, Done, Done, Done, Done, Retry, Unknown, Unknown, Final, NoRoom))
		if reply.Outcome == Done {
			reply.ExternalID, reply.Ready = structs.ExternalID(fmt.Sprint("made-", h.Uint32())), h.IntN(3) > 0
		}
		h.answer(call.Op, reply)
	default:
		_ = h.apply(h.command()) // Many are refused.
		h.step()
	}
}

func (h history) command() structs.Command {
	id, other, node := numbered(h.IntN(5)), numbered(h.IntN(5)), oneOf[structs.NodeID](h, "a", "b", "c")
	snapshot := oneOf[structs.SnapshotID](h, "s1", "s2")
	v := spec(id)
	v.Capacity.MinBytes = 10
	switch h.IntN(8) {
	case 0:
		v.Source.Volume, v.Capacity.MinBytes = other, 0
	case 1:
		v.Source.Snapshot, v.Capacity.MinBytes = snapshot, 0
	case 2:
		v.Node = node
	case 3:
		v.Binding = structs.BindOnFirstUse
	case 4:
		v.ExternalID = structs.ExternalID(other)
	}
	features := oneOf(h, allFeatures, allFeatures|structs.FeatureClone, allFeatures|structs.FeatureClone|structs.FeatureExpandOffline, structs.FeatureNeedsController)
	rejoin := &structs.Rejoin{Node: node}
	if facts := h.store.Snapshot().Node(node); facts != nil {
		rejoin.Challenge = facts.Node().Challenge
	}
	return oneOf[structs.Command](h,
		register(v), register(v), reserve(id, node), reserve(id, node), reserve(id, node), release(id, node), release(id, node),
		healthy(node, features), healthy(node, features), report(node, structs.PluginReport{Features: features, Message: string(id)}),
		expand(id, 10*h.Int64N(9)), &structs.DeleteVolume{Volume: key(id)}, &structs.SelectNode{Node: node, Volumes: []structs.VolumeKey{key(id)}},
		&structs.RegisterSnapshots{Snapshots: []structs.SnapshotSpec{{ID: snapshot, Volume: id}}},
		&structs.DeleteSnapshot{Snapshot: structs.SnapshotKey{Namespace: structs.DefaultNamespace, ID: snapshot}},
		&structs.SetQuotas{Quotas: []structs.Quota{{Bytes: structs.ByteLimit{Bounded: true, Max: oneOf[int64](h, 20, 1000)}}}},
		oneOf[structs.Command](h, &structs.FenceNode{Node: node, Reason: oneOf(h, structs.FenceTimeout, structs.FenceOff)}, rejoin, rejoin),
	)
}
