package raftfsm_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/volclaim/volclaim/internal/testkit/corpus"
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
			if err := h.Replay(batch); err != nil {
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
