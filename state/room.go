package state

import (
	"cmp"
	"math"
	"math/bits"
	"slices"

	"github.com/volclaim/volclaim/internal/private"
	"github.com/volclaim/volclaim/structs"
)

// Thousands of nodes may share a pool, so what is reserved of it is one sum, which admission
// looks up, and no part of each node's facts. The volumes behind a sum are listed too, since a
// report must find those that it has counted.

// poolEntry exists for each pool of which something is reserved.
type poolEntry struct {
	pool  roomPool
	bytes byteSum
}

// reservationEntry orders the volumes that reserve room by pool.
type reservationEntry struct {
	pool       roomPool
	generation structs.Generation
	volume     structs.VolumeKey
}

// roomPool is the type of that name in package structs: the space that a class's volumes share.
type roomPool = struct {
	Plugin   structs.PluginID
	Class    structs.ClassID
	Node     structs.NodeID
	Topology string
}

func comparePools(a, b *roomPool) int {
	return cmp.Or(cmp.Compare(a.Node, b.Node), cmp.Compare(a.Topology, b.Topology), cmp.Compare(a.Class, b.Class), cmp.Compare(a.Plugin, b.Plugin))
}

func poolLess(a, b poolEntry) bool { return comparePools(&a.pool, &b.pool) < 0 }

func reservationLess(a, b reservationEntry) bool {
	return cmp.Or(comparePools(&a.pool, &b.pool), cmp.Compare(a.generation, b.generation)) < 0
}

// byteSum is a sum of sizes that can't overflow, so that each can be taken out again.
type byteSum struct{ high, low uint64 }

func (s *byteSum) add(bytes int64) {
	var carry uint64
	s.low, carry = bits.Add64(s.low, uint64(bytes), 0)
	s.high += carry + uint64(bytes>>63)
}

// value stops at the largest size.
func (s byteSum) value() int64 {
	if s.high > 0 {
		return math.MaxInt64
	}
	return int64(min(s.low, math.MaxInt64))
}

// Reserved lets admission subtract from a pool's report what that doesn't show yet.
func (f facts) Reserved(pool roomPool) int64 {
	entry, _ := readTree(f.s.pools).Get(poolEntry{pool: pool})
	return entry.bytes.value()
}

func reservationOf(v *structs.Volume) (reservationEntry, int64) {
	if v == nil {
		return reservationEntry{}, 0
	}
	pool, bytes := structs.Internal(private.Access{}).Reservation(v)
	return reservationEntry{pool, v.Status.Generation, v.Key()}, bytes
}

// indexReservation reports whether some of the old row's pool has come free.
func (t *txn) indexReservation(old, next *structs.Volume) (freed bool) {
	was, wasBytes := reservationOf(old)
	is, isBytes := reservationOf(next)
	if was != is || wasBytes != isBytes {
		t.reserveRoom(was, -wasBytes)
		t.reserveRoom(is, isBytes)
	}
	return wasBytes > 0 && (was != is || isBytes < wasBytes)
}

func (t *txn) reserveRoom(r reservationEntry, bytes int64) {
	if bytes == 0 {
		return
	}
	keepIf(bytes > 0, &t.reservations, t.txnID, r)
	sum, _ := readTree(t.pools).Get(poolEntry{pool: r.pool})
	sum.pool = r.pool
	sum.bytes.add(bytes)
	keepIf(sum.bytes != byteSum{}, &t.pools, t.txnID, sum)
}

func (s *Snapshot) volumesReserving(pool roomPool) (found []*structs.Volume) {
	for r := range itemsFrom(&s.reservations, reservationEntry{pool: pool}) {
		if r.pool != pool {
			break
		}
		found = append(found, s.Volume(r.volume))
	}
	return found
}

// noteRoomIn remembers the pool of a volume that is being made for a node. Its topologies won't
// do, since the plugin replaces them with its own.
func (t *txn) noteRoomIn(v *structs.Volume) {
	if node := t.node(v.Status.Node); t.reservesRoom() && node != nil && !v.Status.NodeLocal {
		v.Status.RoomIn = cmp.Or(node.Plugin(v.Spec.Plugin), &structs.PluginReport{}).Topology
	}
}

// reserveForCreationsUnderWay follows the rise to the level that reserves room.
func (t *txn) reserveForCreationsUnderWay() {
	for _, v := range slices.Collect(t.UnsettledVolumes()) {
		if v.Status.ExternalID == "" && v.Status.Node != "" && !v.Status.NodeLocal {
			t.putVolumeQuietly(changed(v, t.noteRoomIn))
		}
	}
}

// awaitRoomReport keeps the reservation of a volume that has just been made, if a report of
// room may have been asked for before that.
func (t *txn) awaitRoomReport(v *structs.Volume) {
	plugin := t.pluginEntry(v.Spec.Plugin)
	reported := plugin.withRoom > 0 || plugin.Features.Has(structs.FeatureCapacity) && v.Spec.Class != ""
	if t.reservesRoom() && reported && v.Status.Node != "" && v.Status.NodeLocal == plugin.Features.Has(structs.FeatureNodeLocal) {
		v.Status.MadeAt = t.entry.Index
	} else {
		v.Status.RoomIn = nil
	}
}

// nodesLacking returns those of one pool's nodes that a [structs.ReportRoom] has to name: each
// that has another figure, or else one if a volume awaits the report.
func (s *Snapshot) nodesLacking(room structs.Room, ids []structs.NodeID) (lacking []structs.NodeID) {
	var current *structs.NodeFacts
	for _, id := range ids {
		if node := s.Node(id); node != nil && slices.Contains(node.Node().Room, room) {
			current = node
		} else if node != nil {
			lacking = append(lacking, id)
		}
	}
	isMade := func(v *structs.Volume) bool { return v.Status.MadeAt != 0 }
	if lacking == nil && current != nil && slices.ContainsFunc(s.volumesReserving(structs.Internal(private.Access{}).PoolOf(current, s.Plugin(room.Plugin), room.Class)), isMade) {
		return []structs.NodeID{current.Node().ID}
	}
	return lacking
}

func (t *txn) reportRoom(c *structs.ReportRoom) {
	settled := make(map[roomPool]settledPool)
	for _, id := range c.Nodes {
		old := t.node(id)
		if old == nil {
			continue
		}
		at := slices.IndexFunc(old.Room, func(r structs.Room) bool { return r.Plugin == c.Room.Plugin && r.Class == c.Room.Class })
		if at < 0 {
			t.putNode(old, changed(old, func(n *structs.Node) { n.Room = append(slices.Clip(n.Room), c.Room) }))
		}
		pool := structs.Internal(private.Access{}).PoolOf(t.Node(id), t.Plugin(c.Room.Plugin), c.Room.Class)
		if _, done := settled[pool]; !done && t.reservesRoom() {
			settled[pool] = t.settlePool(pool, cmp.Or(c.AsOf, t.entry.Index))
		}
		if at >= 0 {
			t.replaceRoom(old, at, settled[pool].correct(c.Room, old.Room[at]))
		}
	}
}

func (t *txn) replaceRoom(old *structs.Node, at int, room structs.Room) {
	if was := old.Room[at]; was != room {
		next := changed(old, func(n *structs.Node) { n.Room = slices.Clone(n.Room) })
		next.Room[at] = room
		if t.putNode(old, next); room.Bytes > was.Bytes || room.Total > was.Total {
			t.wake(PluginOpenedTopic(room.Plugin))
		}
	}
}

// settledPool says what a report knows of the volumes that reserved room in its pool.
type settledPool struct {
	// counted is the size of those that were made before the plugin was asked. doubtful is that of
	// those whose creation overlapped with the question, so that the answer may or may not show them.
	counted, doubtful byteSum
}

// settlePool ends the reservations that a report has counted.
func (t *txn) settlePool(pool roomPool, askedAt structs.Index) (settled settledPool) {
	for _, v := range t.volumesReserving(pool) {
		switch _, bytes := structs.Internal(private.Access{}).Reservation(v); {
		case v.Status.MadeAt != 0 && v.Status.MadeAt <= askedAt:
			settled.counted.add(bytes)
			t.putVolumeQuietly(changed(v, func(v *structs.Volume) { v.Status.MadeAt, v.Status.RoomIn = 0, nil }))
		case v.Status.State != structs.VolumePending:
			settled.doubtful.add(bytes)
		}
	}
	return settled
}

// correct keeps a volume from counting both in a report and as a reservation. Where the free
// space has fallen by more than the counted volumes explain, the doubtful ones are taken to be
// the cause as far as their size goes, and that much is added back.
func (p settledPool) correct(room, last structs.Room) structs.Room {
	free := &room.Bytes
	if room.Total > room.Bytes {
		free = &room.Total
	}
	before := max(last.Bytes, last.Total)
	if expected := before - min(p.counted.value(), before); before != math.MaxInt64 && *free >= 0 && expected > *free {
		*free += min(expected-*free, p.doubtful.value())
	}
	return room
}
