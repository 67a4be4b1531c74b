package query

import (
	"iter"
	"slices"
	"strconv"
	"strings"

	"github.com/volclaim/volclaim/internal/cursor"
	"github.com/volclaim/volclaim/internal/placed"
	"github.com/volclaim/volclaim/internal/private"
	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
)

// table is one of the state's, as a list takes it. Where a list takes a prefix, a row's position
// is its ID, so the scan seeks to just before the prefix and ends behind it.
func table[R cursor.Listed](q *question) func(cursor.Position) iter.Seq2[cursor.Position, *R] {
	return func(after cursor.Position) iter.Seq2[cursor.Position, *R] {
		prefix := q.Filter.Prefix
		if last := len(prefix) - 1; last >= 0 {
			// No ID has the byte 0xff, which UTF-8 never uses.
			after = max(after, cursor.Position(append([]byte(prefix[:last]), prefix[last]-1, 0xff)))
		}
		return func(yield func(cursor.Position, *R) bool) {
			state.Scan[R](private.Access{}, q.state, q.Filter.Namespace, after)(func(position cursor.Position, row *R) bool {
				return strings.HasPrefix(string(position), prefix) && yield(position, row)
			})
		}
	}
}

// only stands in for a table where the filter names one row of it, which may be nil.
func only[R any](row *R) func(cursor.Position) iter.Seq2[cursor.Position, *R] {
	return func(cursor.Position) iter.Seq2[cursor.Position, *R] {
		return func(yield func(cursor.Position, *R) bool) { _ = row != nil && yield("", row) }
	}
}

func (q *question) listVolumes(result *Result) (err error) {
	f, scan := &q.Filter, table[structs.Volume](q)
	if f.Volume != "" && strings.HasPrefix(string(f.Volume), f.Prefix) {
		scan = only(q.state.Volume(f.volumeKey()))
	}
	result.Volumes, err = readPage(q, result, sectionOf(scan, func(v *structs.Volume) []Volume {
		return itemIf(!v.Spec.Inline && allows(f.Volume, v.Spec.ID) && allows(f.Plugin, v.Spec.Plugin) && allows(f.State, string(v.Status.State)), v, q.volumeOf)
	}))
	return err
}

func (q *question) listSnapshots(result *Result) (err error) {
	f := &q.Filter
	result.Snapshots, err = readPage(q, result, sectionOf(table[structs.VolumeSnapshot](q), func(s *structs.VolumeSnapshot) []Snapshot {
		return itemIf(allows(f.Volume, s.Volume) && allows(f.Plugin, s.Plugin) && allows(f.State, string(s.State)), s, snapshotOf)
	}))
	return err
}

func (q *question) listDisks(result *Result) (err error) {
	result.Disks, err = readPage(q, result, sectionOf(table[structs.Disk](q), func(d *structs.Disk) []Disk {
		return itemIf(allows(q.Filter.Plugin, d.Spec.Volume.Plugin) && allows(q.Filter.State, string(d.State)), d, diskOf)
	}))
	return err
}

func (q *question) listClasses(result *Result) (err error) {
	result.Classes, err = readPage(q, result, sectionOf(table[structs.Class](q), func(c *structs.Class) []Class {
		return itemIf(allows(q.Filter.Plugin, c.Plugin), c, classOf)
	}))
	return err
}

func (q *question) listQuotas(result *Result) (err error) {
	result.Quotas, err = readPage(q, result, sectionOf(table[structs.Quota](q), func(quota *structs.Quota) []Quota {
		return itemIf(allows(q.Filter.Namespace, quota.Namespace), quota, q.quotaOf)
	}))
	return err
}

func (q *question) listNodes(result *Result) (err error) {
	f, scan := &q.Filter, table[structs.Node](q)
	if f.Node != "" && strings.HasPrefix(string(f.Node), f.Prefix) {
		scan = only(q.node(f.Node))
	}
	result.Nodes, err = readPage(q, result, sectionOf(scan, func(n *structs.Node) []Node {
		return itemIf(allows(f.Node, n.ID) && (f.Plugin == "" || n.Plugin(f.Plugin) != nil) && allows(f.State, string(q.stateOf(n))), n, q.nodeOf)
	}))
	return err
}

func (q *question) listPlugins(result *Result) (err error) {
	scan := scanOf(slices.Collect(q.state.Plugins()), func(p structs.Plugin) cursor.Position { return cursor.Position(p.ID) })
	result.Plugins, err = readPage(q, result, sectionOf(scan, func(p []structs.Plugin) []Plugin {
		return itemIf(allows(q.Filter.Plugin, p[0].ID), p[0].ID, q.pluginOf)
	}))
	return err
}

func (q *question) listAllocations(result *Result) (err error) {
	f := &q.Filter
	result.Allocations, err = readPage(q, result, sectionOf(q.allocations(), func(a *structs.Allocation) []Allocation {
		wanted := f.allowsOwner(a.Owner) && allows(f.Node, a.Node)
		if wanted && (f.Volume != "" || f.State != "") {
			wanted = slices.ContainsFunc(q.state.Placement(a.Owner.ID).Claims, func(c *structs.Claim) bool {
				return allows(f.Volume, c.Source().ID) && allows(f.State, string(c.State))
			})
		}
		return itemIf(wanted, a, q.allocationOf)
	}))
	return err
}

// allocations returns a scan that has all which the filter allows. Those of a node or a volume
// are sorted for each page, unless they are so many that the whole table is no slower. Both ways
// give the same positions, so a list may change between them from one page to the next.
func (q *question) allocations() func(cursor.Position) iter.Seq2[cursor.Position, *structs.Allocation] {
	var few []*structs.Allocation
	f := &q.Filter
	node, usage := q.state.Node(f.Node), q.state.Usage(f.volumeKey())
	switch {
	case f.Node != "" && (node == nil || node.Allocations() <= maxExamined):
		few = q.state.NodeView(f.Node).Allocations
	case f.Volume != "" && usage.Writers+usage.Readers <= maxExamined:
		for c := range q.state.ClaimsOfVolume(f.volumeKey()) {
			few = append(few, q.state.Allocation(c.Owner))
		}
	default:
		return table[structs.Allocation](q)
	}
	sorted := scanOf(few, func(a *structs.Allocation) cursor.Position { return cursor.Position(a.Owner.ID) })
	return func(after cursor.Position) iter.Seq2[cursor.Position, *structs.Allocation] {
		return func(yield func(cursor.Position, *structs.Allocation) bool) {
			sorted(after)(func(position cursor.Position, same []*structs.Allocation) bool { return yield(position, same[0]) })
		}
	}
}

func (q *question) listHolds(result *Result) (err error) {
	f := &q.Filter
	result.Holds, err = readPage(q, result, sectionOf(table[structs.Hold](q), func(h *structs.Hold) []Hold {
		ofVolume := f.Volume == "" || slices.ContainsFunc(h.Claims, func(c structs.Claim) bool { return c.Source().ID == f.Volume })
		return itemIf(ofVolume && f.allowsOwner(h.Owner) && allows(f.Node, h.Node), h, q.holdOf)
	}))
	return err
}

func (q *question) listWaiters(result *Result) (err error) {
	scan := func(after cursor.Position) iter.Seq2[cursor.Position, placed.Unplaced] {
		arrival, _ := strconv.ParseUint(string(after), 10, 64) // The first page has none.
		return func(yield func(cursor.Position, placed.Unplaced) bool) {
			q.waiting(arrival)(func(u placed.Unplaced) bool { return yield(cursor.Position(strconv.FormatUint(u.Arrival, 10)), u) })
		}
	}
	result.Waiters, err = readPage(q, result, sectionOf(scan, func(u placed.Unplaced) []Waiter {
		return itemIf(q.Filter.allowsRequest(u.Request), u, waiterOf)
	}))
	return err
}

func (q *question) waiting(afterArrival uint64) iter.Seq[placed.Unplaced] {
	if q.Placer == nil {
		return slices.Values([]placed.Unplaced(nil))
	}
	return q.Placer.Internal(private.Access{}).Waiting(afterArrival)
}

func (f *Filter) allowsRequest(r *structs.Request) bool {
	return f.allowsOwner(r.Owner) &&
		(f.Volume == "" || slices.ContainsFunc(r.Volumes, func(v structs.VolumeRequest) bool { return asksFor(r.Owner, &v, f.Volume) }))
}

// asksFor takes a request for a host volume's name as one for each node's own, "name@node".
func asksFor(owner structs.Owner, v *structs.VolumeRequest, id structs.VolumeID) bool {
	asked := v.VolumeKey(owner).ID
	return asked == id || v.Host && len(id) > len(asked) && id[:len(asked)+1] == asked+"@"
}
