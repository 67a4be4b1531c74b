package structs

import (
	"cmp"
	"math"
)

// A plugin's report of free space is always a little old, so admission subtracts the volumes
// that it doesn't show yet: from the choice of their node until a report that was asked for
// after they were made. Each such volume reserves its size in one pool.

// Room is the space that a plugin has for new volumes of one class.
type Room struct {
	Plugin PluginID `json:"plugin"`
	// Class is empty for volumes that have none.
	Class ClassID `json:"class,omitempty"`
	// Bytes is the size of the largest volume that can be made.
	Bytes int64 `json:"bytes"`
	// Total is what all new volumes together may take, if that is more than Bytes. It is
	// [math.MaxInt64] if the plugin limits only the size of each.
	Total int64 `json:"total,omitempty" level:"2"`
}

func (r *Room) total() int64 { return max(r.Bytes, r.Total) }

// roomPool is the space that a class's volumes share: that of one node if the plugin is
// node-local, and otherwise that of all nodes for which it reports one topology.
//
// It is an alias, so that package state can declare the same type.
type roomPool = struct {
	Plugin PluginID
	Class  ClassID
	Node   NodeID
	// Topology is as [Topology.String] spells it, and is empty if Node is set.
	Topology string
}

// roomFacts knows how much of each pool is reserved.
type roomFacts interface{ Reserved(roomPool) int64 }

// reservation returns the bytes that the volume takes of a pool, unless the pool's last
// report has counted them. A volume of no stated size takes one, as it needs one to fit.
func (v *Volume) reservation() (roomPool, int64) {
	spec, status := &v.Spec, &v.Status
	underWay := status.ExternalID == "" && (status.Failure == nil || !status.Failure.Final) &&
		spec.Unavailable == "" && (spec.Match == nil || spec.Match.OrCreate)
	if status.Node == "" || !underWay && status.MadeAt == 0 {
		return roomPool{}, 0
	}
	pool := roomPool{Plugin: spec.Plugin, Class: spec.Class, Node: status.Node}
	if !status.NodeLocal {
		pool.Node, pool.Topology = "", status.RoomIn.String()
	}
	return pool, max(spec.Capacity.MinBytes, status.CapacityBytes, 1)
}

// poolOf returns the pool that the node's new volumes of a class are made in.
func (n *NodeFacts) poolOf(plugin Plugin, class ClassID) roomPool {
	if plugin.Features.Has(FeatureNodeLocal) {
		return roomPool{Plugin: plugin.ID, Class: class, Node: n.node.ID}
	}
	if at := n.roomFor(plugin.ID, class); at >= 0 {
		return roomPool{Plugin: plugin.ID, Class: class, Topology: n.roomIn[at]}
	}
	return roomPool{Plugin: plugin.ID, Class: class, Topology: topologyOf(n.node, plugin.ID)}
}

// hasRoomFor reports whether one volume that awaits a node could be made for this one.
func (n *NodeFacts) hasRoomFor(v VolumeFacts) bool {
	return (&requestedVolume{VolumeFacts: v}).checkRoom(n) == fits
}

// roomFor returns the position of a report in [Node.Room], or -1.
func (n *NodeFacts) roomFor(plugin PluginID, class ClassID) int {
	for i := range n.node.Room {
		if room := &n.node.Room[i]; room.Plugin == plugin && room.Class == class {
			return i
		}
	}
	return -1
}

// topologiesOfRoom spells out each report's topology once, so that no check has to.
func topologiesOfRoom(node *Node) (names []string) {
	for _, room := range node.Room {
		names = append(names, topologyOf(node, room.Plugin))
	}
	return names
}

func topologyOf(node *Node, plugin PluginID) string {
	return cmp.Or(node.Plugin(plugin), &PluginReport{}).Topology.String()
}

// bytes is the least that an uncreated volume takes.
func (d *requestedVolume) bytes() int64 { return max(d.Volume.Spec.Capacity.MinBytes, 1) }

// checkRoom holds an uncreated volume against the node's report. Without one, there is taken
// to be enough.
func (d *requestedVolume) checkRoom(node *NodeFacts) cause {
	spec := &d.Volume.Spec
	at := node.roomFor(spec.Plugin, spec.Class)
	if at < 0 {
		return fits
	}
	switch room := &node.node.Room[at]; {
	case room.Bytes < d.bytes():
		return noRoom
	case d.sumsRoom(room) && room.total()-d.bytes() < addBytes(d.earlierBytes, d.pools.Reserved(node.poolOf(d.Plugin, spec.Class))):
		return roomTaken
	}
	return fits
}

func (d *requestedVolume) sumsRoom(room *Room) bool {
	return d.pools != nil && room.Total != math.MaxInt64
}

// mayLackRoom reports whether the request's volumes are together larger than the largest that
// can be made, where nothing says how much the pool holds in all.
func (d *requestedVolume) mayLackRoom(node *NodeFacts) bool {
	at := node.roomFor(d.Volume.Spec.Plugin, d.Volume.Spec.Class)
	return at >= 0 && !d.sumsRoom(&node.node.Room[at]) && node.node.Room[at].Bytes < addBytes(d.earlierBytes, d.bytes())
}

// roomTaken words a refusal by [requestedVolume.checkRoom].
func (e *explanation) roomTaken() string {
	d, node := e.requested, e.nodeFacts
	total := node.node.Room[node.roomFor(e.spec.Plugin, e.spec.Class)].total()
	taken := addBytes(d.earlierBytes, d.pools.Reserved(node.poolOf(d.Plugin, e.spec.Class)))
	e.Limit, e.Used = AtMost(asInt(total)), asInt(taken)
	return e.volumef("needs %d bytes, and other new volumes take %d of the %d that plugin %q has free for node %q",
		d.bytes(), taken, total, e.spec.Plugin, e.node.ID)
}

// addBytes adds two sizes that aren't negative, and stops at the largest.
func addBytes(a, b int64) int64 { return a + min(b, math.MaxInt64-a) }

func asInt(bytes int64) int { return int(min(bytes, math.MaxInt)) }
