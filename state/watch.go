package state

import (
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/volclaim/volclaim/internal/change"
	"github.com/volclaim/volclaim/structs"
)

// Topic is a kind of change that can be watched. Topics compare with ==.
type Topic struct {
	kind      topicKind
	namespace structs.Namespace
	id        string
}

type topicKind uint8

const (
	topicAny topicKind = iota
	topicWork
	topicVolume
	topicNode
	topicOwner
	topicVolumeOpened
	topicPluginOpened
	topicAttachSlot
	topicNodeOpened
	topicFreeDisk
	topicReach
	topicQuota
	topicRevocation
)

// AnyTopic is every commit.
func AnyTopic() Topic { return Topic{kind: topicAny} }

// WorkTopic is each change that may give a controller work: to a class, node,
// volume, volume snapshot, hold, sweep or unsettled attachment, and each attachment's end.
func WorkTopic() Topic { return Topic{kind: topicWork} }

// VolumeTopic is each change to a volume, or to its claims, holds, attachments, conditions and snapshots.
func VolumeTopic(k structs.VolumeKey) Topic {
	return Topic{topicVolume, k.Namespace.OrDefault(), string(k.ID)}
}

// NodeTopic is each change to a node's [Snapshot.NodeView].
func NodeTopic(id structs.NodeID) Topic { return Topic{kind: topicNode, id: string(id)} }

// OwnerTopic is each change to an owner's allocation, claims and hold.
func OwnerTopic(id structs.OwnerID) Topic { return Topic{kind: topicOwner, id: string(id)} }

// VolumeOpenedTopic is each change that may let a volume admit what it refused: it
// is registered, ready, resumed or gone, or a claim or attachment has ended. It is
// also a creation that has failed for good. Each node's own host volume has the topic of
// its name, since a request for the name can use any of them.
func VolumeOpenedTopic(k structs.VolumeKey) Topic {
	name, _, _ := strings.Cut(string(k.ID), "@")
	return Topic{topicVolumeOpened, k.Namespace.OrDefault(), name}
}

// PluginOpenedTopic is each change that may let a node take more of a plugin's
// volumes: a new, healthy or reopened instance, a higher limit, more room, or the
// end of the wait after a restore.
func PluginOpenedTopic(id structs.PluginID) Topic {
	return Topic{kind: topicPluginOpened, id: string(id)}
}

// AttachSlotTopic is each end of an attachment on a node where the plugin has a limit.
func AttachSlotTopic(id structs.PluginID) Topic { return Topic{kind: topicAttachSlot, id: string(id)} }

// NodeOpenedTopic is each node that is added, or takes allocations again.
func NodeOpenedTopic() Topic { return Topic{kind: topicNodeOpened} }

// QuotaTopic is each change to a namespace's quota, and each fall in its usage while it has one.
func QuotaTopic(ns structs.Namespace) Topic {
	return Topic{kind: topicQuota, namespace: ns.OrDefault()}
}

// RevocationTopic is each change to [Snapshot.Revocations].
func RevocationTopic() Topic { return Topic{kind: topicRevocation} }

// freeDiskTopic is each change to the free disks of a class.
func freeDiskTopic(class structs.ClassID) Topic { return Topic{kind: topicFreeDisk, id: string(class)} }

// reachTopic is each change that may put some of a plugin's disks out of a node's reach.
func reachTopic(id structs.PluginID) Topic { return Topic{kind: topicReach, id: string(id)} }

// Watch is a subscription to topics. To miss nothing, subscribe first and then
// read the state.
type Watch struct {
	// C gets a value after a commit on one of the topics, or a restore. Commits
	// that come before it is read share one value.
	C <-chan struct{}

	signal  chan struct{}
	topics  []Topic
	watches *watches
	// note, if set, is called with watches.mu held before each signal.
	onFire func()
	// changes is guarded by watches.mu; see [Store.watchWork].
	keepsChanges bool
	changes      []change.Key
}

// Watch subscribes to topics until the watch is closed. A commit costs only the
// watches that it wakes, however many others there are.
func (s *Store) Watch(topics ...Topic) *Watch {
	signal := make(chan struct{}, 1)
	w := &Watch{C: signal, signal: signal, topics: slices.Clone(topics), watches: &s.watches}
	s.watches.add(w)
	return w
}

// Close ends the subscription. It may be called more than once.
func (w *Watch) Close() { w.watches.remove(w) }

// WaitFor returns the first snapshot that satisfies done. It looks at the current
// one, again after each commit on one of the topics, and a last time after ctx has ended.
func (s *Store) WaitFor(ctx context.Context, done func(*Snapshot) bool, topics ...Topic) (*Snapshot, error) {
	w := s.Watch(topics...)
	defer w.Close()
	for {
		ended := context.Cause(ctx)
		if snapshot := s.Snapshot(); done(snapshot) {
			return snapshot, nil
		}
		if ended != nil {
			return nil, ended
		}
		select {
		case <-w.C:
		case <-ctx.Done():
		}
	}
}

type watches struct {
	mu      sync.Mutex
	byTopic map[Topic]map[*Watch]struct{}
}

func (ws *watches) add(w *Watch) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if ws.byTopic == nil {
		ws.byTopic = make(map[Topic]map[*Watch]struct{})
	}
	for _, topic := range w.topics {
		if ws.byTopic[topic] == nil {
			ws.byTopic[topic] = make(map[*Watch]struct{})
		}
		ws.byTopic[topic][w] = struct{}{}
	}
}

func (ws *watches) remove(w *Watch) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	for _, topic := range w.topics {
		if delete(ws.byTopic[topic], w); len(ws.byTopic[topic]) == 0 {
			delete(ws.byTopic, topic)
		}
	}
}

func (ws *watches) wake(topics []Topic) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	for _, topic := range topics {
		signalAll(ws.byTopic[topic])
	}
}

func (ws *watches) wakeAll() {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	for _, set := range ws.byTopic {
		signalAll(set)
	}
}

func signalAll(set map[*Watch]struct{}) {
	for w := range set {
		if w.onFire != nil {
			w.onFire()
		}
		select {
		case w.signal <- struct{}{}:
		default:
		}
	}
}
