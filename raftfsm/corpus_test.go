package raftfsm_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/volclaim/volclaim/internal/testkit/corpus"
	"github.com/volclaim/volclaim/internal/wire"
	"github.com/volclaim/volclaim/raftfsm"
	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
)

func TestCorpusOfEachReleaseReplaysExactly(t *testing.T) {
	paths, err := filepath.Glob("testdata/corpus/*" + corpus.Extension)
	if err != nil || len(paths) == 0 {
		t.Fatalf("there is no corpus: %v", err)
	}
	for _, path := range paths {
		t.Run(strings.TrimSuffix(filepath.Base(path), corpus.Extension), func(t *testing.T) {
			c, err := corpus.Read(path)
			if err != nil {
				t.Fatal(err)
			}
			replayCorpus(t, c)
		})
	}
}

func replayCorpus(t *testing.T, c *corpus.Corpus) {
	var differences []string
	entries := 0
	for _, h := range c.Histories {
		entries += len(h.Steps)
		// A leader applies entries as they come, and a server that catches up many at once.
		for _, batch := range []int{1, 64} {
			if err := replayHistory(h, batch); err != nil {
				differences = append(differences, h.Name+": "+err.Error())
				break
			}
		}
	}
	if len(differences) > 0 {
		t.Fatalf("a rule changed without a level: %d of %d recorded histories now go differently. "+
			"Keep the old rule for entries of the old level, and leave the corpus as it is.\n\n%s",
			len(differences), len(c.Histories), strings.Join(differences[:min(len(differences), 3)], "\n\n"))
	}
	t.Logf("%d entries in %d histories", entries, len(c.Histories))
}

// replayHistory applies the history with this build, so many entries at a time, and returns
// the first difference from the record.
func replayHistory(h *corpus.History, batch int) error {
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
			if err := compareResults(step, results[i]); err != nil {
				return err
			}
		}
	}
	return compareStates(h.Final, store.Snapshot())
}

func compareResults(s corpus.Step, got structs.Result) error {
	if encoded, err := wire.Marshal(got); err != nil || bytes.Equal(encoded, s.Result) {
		return err
	}
	proposal, recorded, err := s.Decode()
	if err != nil {
		return fmt.Errorf("entry %d: %w", s.Index, err)
	}
	return fmt.Errorf("entry %d has another result\n%s: %s\nrecorded: %s\nnow:      %s",
		s.Index, wire.NameOf(proposal.Command), asJSON(proposal.Command), asJSON(recorded), asJSON(got))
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
		if asJSON(want[i]) != asJSON(have[i]) {
			return fmt.Errorf("the final state differs in row %d\nrecorded: %s\nnow:      %s", i+1, asJSON(want[i]), asJSON(have[i]))
		}
	}
	return fmt.Errorf("the final state differs in a secret or in its encoding: it took %d bytes, and now takes %d", len(final), section.Len())
}

func asJSON(value any) string {
	text, _ := json.Marshal(value) // All that is shown is plain data.
	return string(text)
}
