package corpus

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/volclaim/volclaim/internal/wire"
	"github.com/volclaim/volclaim/raftfsm"
	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
)

// Recorder makes a corpus with this build. It applies each entry once more, from its
// encoding as a server would, and fails unless that gives the result it was told.
type Recorder struct {
	histories []*History
	// store and fsm belong to the last history.
	store *state.Store
	fsm   *raftfsm.FSM
	// name and part say which history that is: each restore begins another part.
	name string
	part int
	err  error
}

// Begin ends the last history, and begins one on a new store.
func (r *Recorder) Begin(name string) {
	r.name, r.part = name, 1
	r.begin(&History{Name: name})
}

// Restored ends the last history, and begins one on the snapshot.
func (r *Recorder) Restored(snapshot *state.Snapshot) {
	r.part++
	start := r.bytesOf(snapshot)
	r.begin(&History{Name: fmt.Sprintf("%s, part %d", r.name, r.part), Start: start})
	r.check(r.fsm.Restore(bytes.NewReader(start)))
}

// Applied adds an entry to the history. It may be one that no proposer would send.
func (r *Recorder) Applied(entry state.Entry, told structs.Result) {
	data, err := wire.EncodeProposal(entry.Proposal)
	r.check(err)
	results, err := r.fsm.Apply(raftfsm.Entry{Index: entry.Index, Term: entry.Term, Data: data})
	if r.check(err); r.err != nil {
		return
	}
	result, err := wire.Marshal(told)
	r.check(err)
	step := Step{entry.Index, entry.Term, data, result}
	r.check(step.compare(results[0]))
	last := r.histories[len(r.histories)-1]
	last.Steps = append(last.Steps, step)
}

// Finish returns the corpus, or the first error that the recorder met.
func (r *Recorder) Finish() (*Corpus, error) {
	r.end()
	return &Corpus{Commands: slices.Sorted(maps.Keys(wire.Commands())), Histories: r.histories}, r.err
}

func (r *Recorder) begin(h *History) {
	r.end()
	r.histories, r.store = append(r.histories, h), state.NewStore()
	r.fsm = raftfsm.New(r.store)
}

func (r *Recorder) end() {
	if len(r.histories) == 0 {
		return
	}
	if last := r.histories[len(r.histories)-1]; len(last.Steps) > 0 {
		last.Final = r.bytesOf(r.store.Snapshot())
	} else {
		r.histories = r.histories[:len(r.histories)-1]
	}
}

func (r *Recorder) bytesOf(snapshot *state.Snapshot) []byte {
	var section bytes.Buffer
	r.check(raftfsm.WriteSnapshot(&section, snapshot))
	return section.Bytes()
}

func (r *Recorder) check(err error) {
	if err != nil {
		r.err = cmp.Or(r.err, fmt.Errorf("%s: %w", r.name, err))
	}
}
