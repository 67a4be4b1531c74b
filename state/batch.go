package state

// batch applies entries in as few transactions as it can, since most of an
// entry's cost lies in copying paths that the next entry copies again.
//
// memdb has no savepoints. When an entry fails, its transaction is dropped and
// the entries before it run again, so none runs more than twice.
type batch struct {
	// base is the state before open, which holds the entries in done.
	base *Snapshot
	open *txn
	done []Entry
	// memory is that of each open transaction in turn.
	memory txn
	// effects are those of the committed transactions.
	effects effects
}

func (b *batch) apply(entry Entry) error {
	if appliesPartly(entry.Command) {
		return applyPartly(entry, b.state().Level(), b.apply)
	}
	if b.open == nil {
		b.begin()
	}
	err := b.open.run(entry)
	if err == nil {
		b.done = append(b.done, entry)
		return nil
	}
	b.open = nil
	if len(b.done) > 0 {
		b.begin()
		for _, earlier := range b.done {
			// It succeeded on this very state.
			_ = b.open.run(earlier)
		}
		b.commit()
	}
	return err
}

// state returns the state after the entries so far.
func (b *batch) state() *Snapshot {
	if b.open != nil {
		return b.open.Snapshot
	}
	return b.base
}

func (b *batch) begin() {
	b.open = b.base.beginIn(&b.memory)
	b.open.effects = b.effects
}

func (b *batch) commit() {
	if b.open == nil {
		return
	}
	b.base, b.effects = b.open.commit(), b.open.effects
	b.open, b.done = nil, clearForReuse(b.done)
}

// reset readies the batch for entries that follow base, and keeps its memory.
func (b *batch) reset(base *Snapshot) {
	b.base, b.effects = base, effects{clearForReuse(b.effects.newEvents), clearForReuse(b.effects.topics), clearForReuse(b.effects.changes)}
}

// clearForReuse returns a list for reuse, unless one huge command has bloated it.
func clearForReuse[T any](list []T) []T {
	if cap(list) > 1<<15 {
		return nil
	}
	clear(list)
	return list[:0]
}
