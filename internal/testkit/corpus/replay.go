package corpus

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/volclaim/volclaim/internal/wire"
	"github.com/volclaim/volclaim/raftfsm"
	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
)

// Replay applies the history with this build, so many entries at a time, and returns
// the first difference from the record.
func (h *History) Replay(batch int) error {
	store := state.NewStore()
	fsm := raftfsm.New(store)
	if len(h.Start) > 0 {
		if err := fsm.Restore(bytes.NewReader(h.Start)); err != nil {
			return fmt.Errorf("the first state: %w", err)
		}
	}
	for steps := range slices.Chunk(h.Steps, batch) {
		entries := make([]raftfsm.Entry, len(steps))
		for i, step := range steps {
			entries[i] = raftfsm.Entry{Index: step.Index, Term: step.Term, Data: step.Data}
		}
		results, err := fsm.Apply(entries...)
		if err != nil {
			return err
		}
		for i, step := range steps {
			if err := step.compare(results[i]); err != nil {
				return err
			}
		}
	}
	return compareStates(h.Final, store.Snapshot())
}

// Decode returns the step in this build's types.
func (s *Step) Decode() (proposal structs.Proposal, result structs.Result, err error) {
	if proposal, err = wire.DecodeProposal(s.Data); err == nil {
		err = wire.UnmarshalStrict(s.Result, &result)
	}
	return proposal, result, err
}

func (s *Step) compare(got structs.Result) error {
	if encoded, err := wire.Marshal(got); err != nil || bytes.Equal(encoded, s.Result) {
		return err
	}
	proposal, recorded, err := s.Decode()
	if err != nil {
		return fmt.Errorf("entry %d: %w", s.Index, err)
	}
	return fmt.Errorf("entry %d has another result\n%s: %s\nrecorded: %s\nnow:      %s",
		s.Index, wire.NameOf(proposal.Command), show(proposal.Command), show(recorded), show(got))
}

func compareStates(final []byte, got *state.Snapshot) error {
	var section bytes.Buffer
	if err := raftfsm.WriteSnapshot(&section, got); err != nil || bytes.Equal(section.Bytes(), final) {
		return err
	}
	recorded, err := raftfsm.ReadSnapshot(bytes.NewReader(final))
	if err != nil {
		return fmt.Errorf("the final state: %w", err)
	}
	// The empty row stands for the end, so that a missing row differs too.
	want, have := append(slices.Collect(recorded.Rows()), state.Row{}), append(slices.Collect(got.Rows()), state.Row{})
	for i := range min(len(want), len(have)) {
		if show(want[i]) != show(have[i]) {
			return fmt.Errorf("the final state differs in row %d\nrecorded: %s\nnow:      %s", i+1, show(want[i]), show(have[i]))
		}
	}
	return fmt.Errorf("the final state differs in a secret or in its encoding: it took %d bytes, and now takes %d", len(final), section.Len())
}

func show(value any) string {
	text, _ := json.Marshal(value) // All that is shown is plain data.
	return string(text)
}
