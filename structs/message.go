package structs

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// explanation is a [Reason] that is being worded, with all that a row of the table of
// causes may need to know. Which fields are set depends on the cause: a cause of the
// node alone has no volume, a missing volume has no spec or status, and a cause that
// holds on all nodes may have no node.
type explanation struct {
	Reason
	*Admission
	requested *requestedVolume
	spec      *VolumeSpec
	status    *VolumeStatus
	node      *Node
	nodeFacts *NodeFacts
}

// explain words a verdict that doesn't fit.
func (a *Admission) explain(verdict Verdict, node *NodeFacts) Reason {
	row, a := &causes[verdict.cause], a.on(node)
	e := explanation{Reason: Reason{Code: row.code, Fix: row.fix}, Admission: a}
	if node != nil {
		e.node, e.nodeFacts = node.node, node
	}
	if len(a.volumes) > 0 && row.scope != ofNode {
		e.requested = &a.volumes[verdict.volume]
		e.Volume = e.requested.key
		if v := e.requested.Volume; v != nil {
			e.spec, e.status = &v.Spec, &v.Status
		}
	}
	e.Message = row.message(&e)
	// Only claims that are being released can stand in the way of a hold's owner.
	e.Passing = e.Passing || a.ownsHold && verdict.cause.liftedByRelease() && slices.ContainsFunc(e.Holders, func(h Holder) bool { return h.Releasing })
	return e.Reason
}

// volumef returns a sentence whose subject is the volume.
func (e *explanation) volumef(format string, args ...any) string {
	return "volume " + e.Volume.String() + " " + fmt.Sprintf(format, args...)
}

// volumeSays returns the message function for a sentence that has no variable part.
func volumeSays(text string) func(*explanation) string {
	return func(e *explanation) string { return e.volumef("%s", text) }
}

// holders records in the reason who stands in the way, and returns their names. If all of
// them are being released, the request only has to wait, so the reason is passing.
func (e *explanation) holders(filter HolderFilter) string {
	e.Holders = sortHolders(e.facts.Holders(e.Volume, filter))
	e.Passing = len(e.Holders) > 0 && !slices.ContainsFunc(e.Holders, func(h Holder) bool { return !h.Releasing })
	return listHolders(e.Holders)
}

// sortHolders orders holders by owner, and keeps each once and [MaxHolders] at most.
func sortHolders(holders []Holder) []Holder {
	// An owner may come several times. The entry that will stand longest is kept.
	order := func(h Holder) int {
		switch {
		case h.Held:
			return 1
		case h.Releasing:
			return 2
		}
		return 0
	}
	slices.SortFunc(holders, func(x, y Holder) int { return cmp.Or(x.Owner.Compare(y.Owner), order(x)-order(y)) })
	holders = slices.CompactFunc(holders, func(x, y Holder) bool { return x.Owner.ID == y.Owner.ID })
	return holders[:min(len(holders), MaxHolders)]
}

// listHolders names the first few holders, and before them those that have holds.
func listHolders(holders []Holder) string {
	const shown = 3
	var names []string
	for _, held := range [...]bool{true, false} {
		for _, h := range holders {
			if h.Held == held && len(names) < shown {
				names = append(names, h.String())
			}
		}
	}
	list := strings.Join(names, ", ")
	switch {
	case len(holders) == 0:
		return "this allocation's other claims"
	case len(holders) == MaxHolders:
		return list + " and many more"
	case len(holders) > shown:
		return list + " and " + strconv.Itoa(len(holders)-shown) + " more"
	}
	return list
}

func listOf[T fmt.Stringer](items []T) string {
	names := make([]string, len(items))
	for i, item := range items {
		names[i] = item.String()
	}
	return strings.Join(names, " or ")
}
