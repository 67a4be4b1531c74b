package state_test

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/volclaim/volclaim/internal/testkit/corpus"
	"github.com/volclaim/volclaim/raftfsm"
	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
)

var corpusRelease = flag.String("release", "", "record this build's corpus under that name")

type corpusRecorder = corpus.Recorder[*state.Snapshot]

func applyAndRecord(r *corpusRecorder, store *state.Store, entry state.Entry) {
	result := applyOne(store, entry)
	r.Applied(entry.Index, entry.Term, entry.Proposal, result, store.Snapshot())
}

// The recorder lives here, beside the generator of random commands, and package
// raftfsm replays what it writes. Without -release it only checks that the next
// release's corpus would have no gaps.
func TestRecordCorpus(t *testing.T) {
	if *corpusRelease == "" && testing.Short() {
		t.Skip("nothing here runs concurrently")
	}
	r := corpusRecorder{WriteState: raftfsm.WriteSnapshot}
	for seed := range 60 {
		recordRandomHistory(&r, seed)
	}
	for _, name := range slices.Sorted(maps.Keys(corpusStories)) {
		for level := structs.Level(1); level <= structs.NewestLevel(); level++ {
			r.Begin(fmt.Sprintf("%s, from level %d", name, level))
			story := &corpusStory{t: t, recorder: &r, store: state.NewStore()}
			story.do(&structs.RaiseLevel{To: level})
			corpusStories[name](story)
			story.do(&structs.RaiseLevel{To: structs.NewestLevel()})
		}
	}
	c, err := r.Finish()
	if err != nil {
		t.Fatal(err)
	}
	if gaps, err := c.Gaps(); err != nil || len(gaps) > 0 {
		t.Fatalf("the corpus would lack %q; add a story: %v", gaps, err)
	}
	if *corpusRelease != "" {
		if err := c.Write(filepath.Join("../raftfsm/testdata/corpus", *corpusRelease+corpus.Extension)); err != nil {
			t.Fatal(err)
		}
	}
}

// recordRandomHistory plays what the property tests do. For odd seeds the nodes'
// reports also disagree with each other and with their own past.
func recordRandomHistory(r *corpusRecorder, seed int) {
	random := rand.New(rand.NewPCG(uint64(seed), 0))
	disturbed := map[*structs.ReportNodes]bool{}
	h := rapid.Custom(func(t *rapid.T) history {
		return play(t, func(store *state.Store, entry state.Entry) structs.Result {
			if c, ok := entry.Command.(*structs.ReportNodes); ok && seed%2 == 1 && !disturbed[c] {
				disturbed[c] = true
				disturbReports(random, c)
			}
			return applyOne(store, entry)
		})
	}).Example(seed)
	r.Begin(fmt.Sprint("random seed ", seed))
	store := state.NewStore()
	for _, entry := range h.entries {
		applyAndRecord(r, store, entry)
	}
}

func disturbReports(random *rand.Rand, c *structs.ReportNodes) {
	for _, report := range c.Nodes {
		for i := range report.Plugins {
			p := &report.Plugins[i]
			p.CSINode = structs.CSINodeID(strings.Repeat("i", random.IntN(3)))
			for _, feature := range []structs.Features{
				structs.FeatureNodeLocal, structs.FeatureController, structs.FeatureNeedsController, structs.FeatureAttach,
				structs.FeatureExpand, structs.FeatureSnapshot, structs.FeatureClone,
			} {
				if random.IntN(5) == 0 {
					p.Features ^= feature
				}
			}
		}
	}
}
