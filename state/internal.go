package state

import (
	"iter"

	"github.com/volclaim/volclaim/internal/change"
	"github.com/volclaim/volclaim/internal/cursor"
	"github.com/volclaim/volclaim/internal/private"
	"github.com/volclaim/volclaim/structs"
)

// Internal returns the searches that only volclaim's own packages use. A host can't call it.
func (s *Snapshot) Internal(private.Access) internalSnapshot { return internalSnapshot{s} }

// internalSnapshot only forwards. Each search is described where it is defined.
type internalSnapshot struct{ s *Snapshot }

// For the scheduler.

func (i internalSnapshot) Candidates(admission *structs.Admission) ([]structs.Generation, []cursor.LoadOrder) {
	return i.s.candidates(admission)
}

func (i internalSnapshot) NodeAt(node structs.Generation) *structs.NodeFacts { return i.s.nodeAt(node) }

func (i internalSnapshot) GroupIsPlaced(owner structs.Owner) bool { return i.s.groupIsPlaced(owner) }

func (i internalSnapshot) FewestInGroup(owner structs.Owner, kind structs.NodeKind) int {
	return i.s.fewestInGroup(owner, kind)
}

func (i internalSnapshot) FreeDiskTopics(class structs.ClassID) []Topic {
	return i.s.freeDiskTopics(class)
}

func (i internalSnapshot) LastIndex(ns structs.Namespace, source structs.VolumeID) int {
	return i.s.lastIndex(ns, source)
}

func (i internalSnapshot) Victims(request *structs.Request, early bool, cost func(structs.Owner) (float64, bool)) ([]structs.OwnerID, error) {
	return i.s.victims(request, early, cost)
}

// For the controller and for queries.

func (i internalSnapshot) NodesLacking(room structs.Room, ids []structs.NodeID) []structs.NodeID {
	return i.s.nodesLacking(room, ids)
}

func (i internalSnapshot) Events(after structs.Index) (count int, at func(int) structs.Event, err error) {
	return i.s.eventList(after)
}

func (i internalSnapshot) Failing(after cursor.Position) iter.Seq2[cursor.Position, Row] {
	return i.s.failingRows(after)
}

func (i internalSnapshot) ProblemsAfter(after cursor.Position) iter.Seq2[cursor.Position, []structs.Problem] {
	return i.s.problemsAfter(after)
}

func (i internalSnapshot) ProblemsOn(node *structs.Node) []structs.Problem {
	return i.s.problemsOn(node)
}

func (i internalSnapshot) UnhealthyNodes(plugin structs.PluginID) iter.Seq[*structs.Node] {
	return i.s.unhealthyNodes(plugin)
}

func (i internalSnapshot) UnhealthyController(plugin structs.PluginID) *structs.Node {
	return i.s.unhealthyController(plugin)
}

func (i internalSnapshot) Sweep(g structs.Generation) *structs.Attachment { return i.s.sweepAt(g) }

// Internal returns what only volclaim's controller uses of the store. A host can't call it.
func (s *Store) Internal(private.Access) internalStore { return internalStore{s} }

type internalStore struct{ s *Store }

func (i internalStore) WatchWork() (w *Watch, take func() []change.Key) { return i.s.watchWork() }
