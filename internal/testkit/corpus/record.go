package corpus

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/volclaim/volclaim/internal/wire"
	"github.com/volclaim/volclaim/structs"
)

// Recorder makes a corpus from what its caller has applied. State is an immutable
// snapshot of the store, whose package this one may not import.
type Recorder[State any] struct {
	WriteState func(io.Writer, State) error

	histories []*History
	// last is the state after the last entry.
	last State
	// name and part say which history is being recorded: each restore begins another part.
	name string
	part int
	err  error
}

// Begin ends the last history, and begins one on a new store.
func (r *Recorder[State]) Begin(name string) {
	r.end()
	r.name, r.part = name, 1
	r.histories = append(r.histories, &History{Name: name})
}

// Restored ends the last history, and begins one on the state.
func (r *Recorder[State]) Restored(state State) {
	r.end()
	r.part++
	r.histories = append(r.histories, &History{Name: fmt.Sprintf("%s, part %d", r.name, r.part), Start: r.bytesOf(state)})
}

// Applied adds an entry to the history. It may be one that no proposer would send.
func (r *Recorder[State]) Applied(index structs.Index, term structs.Term, proposal structs.Proposal, result structs.Result, after State) {
	data, err := wire.EncodeProposal(proposal)
	r.check(err)
	encoded, err := wire.Marshal(result)
	r.check(err)
	h := r.histories[len(r.histories)-1]
	h.Steps, r.last = append(h.Steps, Step{index, term, data, encoded}), after
}

// Finish returns the corpus, or the first error that the recorder met.
func (r *Recorder[State]) Finish() (*Corpus, error) {
	r.end()
	return &Corpus{Commands: slices.Sorted(maps.Keys(wire.Commands())), Histories: r.histories}, r.err
}

func (r *Recorder[State]) end() {
	if len(r.histories) == 0 {
		return
	}
	if h := r.histories[len(r.histories)-1]; len(h.Steps) > 0 {
		h.Final = r.bytesOf(r.last)
	} else {
		r.histories = r.histories[:len(r.histories)-1]
	}
}

func (r *Recorder[State]) bytesOf(state State) []byte {
	var section bytes.Buffer
	r.check(r.WriteState(&section, state))
	return section.Bytes()
}

func (r *Recorder[State]) check(err error) {
	if err != nil {
		r.err = cmp.Or(r.err, fmt.Errorf("%s: %w", r.name, err))
	}
}
