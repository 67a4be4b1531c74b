package state

import (
	"errors"
	"fmt"
	"iter"

	"github.com/volclaim/volclaim/internal/level"
	"github.com/volclaim/volclaim/structs"
)

// Header holds the counters of a state.
type Header struct {
	Index structs.Index `json:"index"`
	Epoch structs.Epoch `json:"epoch,omitempty"`
	// Generation is the highest that has been used.
	Generation structs.Generation `json:"generation"`
	// EventsAfter and ReceiptsAfter are the indexes after which all are kept.
	EventsAfter   structs.Index `json:"events_after,omitempty"`
	ReceiptsAfter structs.Index `json:"receipts_after,omitempty"`
	// Level is 0 at level 1, and before the first entry.
	Level   structs.Level      `json:"level,omitempty"`
	Cluster *structs.ClusterID `json:"cluster,omitempty"`
}

// Row is one piece of a state, for storing it. Exactly one field is set.
type Row struct {
	Header     *Header                 `json:"header,omitempty"`
	Class      *structs.Class          `json:"class,omitempty"`
	Driver     *structs.Driver         `json:"driver,omitempty"`
	Quota      *structs.Quota          `json:"quota,omitempty"`
	Revocation *structs.Revocation     `json:"revocation,omitempty"`
	Node       *structs.Node           `json:"node,omitempty"`
	Volume     *structs.Volume         `json:"volume,omitempty"`
	Disk       *structs.Disk           `json:"disk,omitempty"`
	Snapshot   *structs.VolumeSnapshot `json:"snapshot,omitempty"`
	Allocation *structs.Allocation     `json:"allocation,omitempty"`
	Attachment *structs.Attachment     `json:"attachment,omitempty"`
	Claim      *structs.Claim          `json:"claim,omitempty"`
	Hold       *structs.Hold           `json:"hold,omitempty"`
	Sweep      *structs.Attachment     `json:"sweep,omitempty"`
	Condition  *structs.Condition      `json:"condition,omitempty"`
	Event      *structs.Event          `json:"event,omitempty"`
	Receipt    *Receipt                `json:"receipt,omitempty"`
}

// Rows yields the whole state, in the order of Row's fields and then by key. Equal
// states give equal rows.
func (s *Snapshot) Rows() iter.Seq[Row] {
	return func(yield func(Row) bool) {
		_ = yield(Row{Header: s.header()}) &&
			yieldAll(yield, classes.all(s.tx), func(r *structs.Class) Row { return Row{Class: r} }) &&
			yieldAll(yield, s.Drivers(), func(r *structs.Driver) Row { return Row{Driver: r} }) &&
			yieldAll(yield, s.Quotas(), func(r *structs.Quota) Row { return Row{Quota: r} }) &&
			yieldAll(yield, s.Revocations(), func(r *structs.Revocation) Row { return Row{Revocation: r} }) &&
			yieldAll(yield, nodes.all(s.tx), func(r *structs.Node) Row { return Row{Node: r} }) &&
			yieldAll(yield, volumes.all(s.tx), func(r *structs.Volume) Row { return Row{Volume: r} }) &&
			yieldAll(yield, s.Disks(), func(r *structs.Disk) Row { return Row{Disk: r} }) &&
			yieldAll(yield, volumeSnapshots.all(s.tx), func(r *structs.VolumeSnapshot) Row { return Row{Snapshot: r} }) &&
			yieldAll(yield, s.Allocations(), func(r *structs.Allocation) Row { return Row{Allocation: r} }) &&
			yieldAll(yield, s.Attachments(), func(r *structs.Attachment) Row { return Row{Attachment: r} }) &&
			yieldAll(yield, s.Claims(), func(r *structs.Claim) Row { return Row{Claim: r} }) &&
			yieldAll(yield, holds.all(s.tx), func(r *structs.Hold) Row { return Row{Hold: r} }) &&
			yieldAll(yield, repeatDetaches.all(s.tx), func(r *structs.Attachment) Row { return Row{Sweep: r} }) &&
			yieldAll(yield, conditions.all(s.tx), func(r *structs.Condition) Row { return Row{Condition: r} }) &&
			yieldAll(yield, s.events.from(0), func(r *keptEvent) Row { return Row{Event: new(r.event())} }) &&
			yieldAll(yield, s.receipts.from(0), func(r *keptReceipt) Row { return Row{Receipt: &Receipt{r.id, r.result()}} })
	}
}

func (s *Snapshot) header() *Header {
	h := &Header{s.index, s.epoch, s.generation, s.eventsAfter, s.receiptsAfter, level.Stored(s.level), nil}
	if s.cluster != (structs.ClusterID{}) {
		h.Cluster = new(s.cluster)
	}
	return h
}

func (b *builder) addHeader(h *Header) error {
	b.index, b.epoch, b.generation, b.eventsAfter, b.receiptsAfter = h.Index, h.Epoch, h.Generation, h.EventsAfter, h.ReceiptsAfter
	if b.level = h.Level; h.Level == 0 && (h.Index > 0 || h.Generation > 0) {
		b.level = level.First
	}
	if h.Cluster != nil {
		b.cluster = *h.Cluster
	}
	if h.Level > structs.NewestLevel() {
		return structs.Errorf(structs.ErrOutdated, "it is of level %d, and this build supports levels up to %d", h.Level, structs.NewestLevel())
	}
	return nil
}

func yieldAll[T any](yield func(Row) bool, rows iter.Seq[*T], wrap func(*T) Row) bool {
	for row := range rows {
		if !yield(wrap(row)) {
			return false
		}
	}
	return true
}

// Build makes a state from what [Snapshot.Rows] yielded, in the same order. It
// stops at the first error, and fails unless the rows are consistent. The rows
// must not be changed afterwards.
func Build(rows iter.Seq2[Row, error]) (*Snapshot, error) {
	b := builder{txn: emptySnapshot().begin()}
	count := 0
	for row, err := range rows {
		if err != nil {
			return nil, err
		}
		if count++; (count == 1) != (row.Header != nil) {
			return nil, errNoHeader
		}
		if err := b.add(row); err != nil {
			return nil, fmt.Errorf("row %d of the state: %w", count, err)
		}
	}
	if count == 0 {
		return nil, errNoHeader
	}
	for _, h := range b.allocationRows {
		allocationRows.put(b.tx, h)
	}
	b.commit()
	r, err := b.recount(b.attachments)
	if err == nil {
		b.derived = r.derived
		err = b.checkRows(r)
	}
	if err != nil {
		return nil, fmt.Errorf("the state is inconsistent: %w", err)
	}
	return b.Snapshot, nil
}

var errNoHeader = errors.New("a state has one header, as its first row")

// builder makes a state from stored rows. It leaves counts and orders to one pass at the
// end, which is also what checks that the rows fit together.
type builder struct {
	*txn
	attachments []*structs.Attachment
	// allocationRows are stored last, with their claims. next is where the last claim went.
	allocationRows []*allocationRow
	next           int
}

func (b *builder) add(row Row) error {
	switch {
	case row.Header != nil:
		return b.addHeader(row.Header)
	case row.Class != nil:
		classes.put(b.tx, row.Class)
		return row.Class.Validate()
	case row.Driver != nil:
		drivers.put(b.tx, row.Driver)
		return row.Driver.Validate()
	case row.Quota != nil:
		quotas.put(b.tx, row.Quota)
		return row.Quota.Validate()
	case row.Revocation != nil:
		revocations.put(b.tx, row.Revocation)
		return row.Revocation.Validate()
	case row.Node != nil:
		nodes.put(b.tx, row.Node)
		return (&structs.NodeReport{ID: row.Node.ID, Plugins: row.Node.Plugins, Agent: row.Node.Agent}).Validate()
	case row.Volume != nil:
		volumes.put(b.tx, row.Volume)
		// A class may have made a reference longer than a user could.
		return changed(&row.Volume.Spec, func(s *structs.VolumeSpec) { s.Secrets.Refs = nil }).Validate()
	case row.Disk != nil:
		disks.put(b.tx, row.Disk)
		if request := row.Disk.Request; request != nil && request.Match == nil {
			return errors.New("the disk's request asks for no disk")
		}
		return row.Disk.Spec.Validate()
	case row.Snapshot != nil:
		volumeSnapshots.put(b.tx, row.Snapshot)
	case row.Allocation != nil:
		return b.addAllocation(row.Allocation)
	case row.Attachment != nil:
		b.attachments = append(b.attachments, row.Attachment)
	case row.Claim != nil:
		return b.addClaim(row.Claim)
	case row.Hold != nil:
		holds.put(b.tx, row.Hold)
	case row.Sweep != nil:
		repeatDetaches.put(b.tx, row.Sweep)
	case row.Condition != nil:
		conditions.put(b.tx, row.Condition)
		b.conditionCount++
	case row.Event != nil:
		b.events.add(keepEvent(row.Event))
	case row.Receipt != nil:
		b.receipts.add(keepReceipt(*row.Receipt))
	default:
		return errors.New("it is of no known kind")
	}
	return nil
}

func (b *builder) addAllocation(a *structs.Allocation) error {
	if n := len(b.allocationRows); n > 0 && b.allocationRows[n-1].allocation.Owner.ID >= a.Owner.ID {
		return fmt.Errorf("allocation %q is out of order", a.Owner.ID)
	}
	b.allocationRows = append(b.allocationRows, &allocationRow{allocation: a})
	return nil
}

// addClaim relies on claims and allocations both coming by owner ID.
func (b *builder) addClaim(c *structs.Claim) error {
	for b.next < len(b.allocationRows) && b.allocationRows[b.next].allocation.Owner.ID < c.Owner {
		b.next++
	}
	if b.next == len(b.allocationRows) || b.allocationRows[b.next].allocation.Owner.ID != c.Owner {
		return fmt.Errorf("claim %q of %q has no allocation, or is out of order", c.Name, c.Owner)
	}
	h := b.allocationRows[b.next]
	if at, _ := h.find(c.Name); at < len(h.claims) {
		return fmt.Errorf("claim %q of %q is out of order", c.Name, c.Owner)
	}
	h.claims = append(h.claims, c)
	return nil
}
