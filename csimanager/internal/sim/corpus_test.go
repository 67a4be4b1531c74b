package sim

import (
	"flag"
	"fmt"
	"path/filepath"
	"testing"

	"github.com/volclaim/volclaim/internal/testkit/corpus"
	"github.com/volclaim/volclaim/raftfsm"
)

var corpusRelease = flag.String("release", "", "record this build's corpus under that name")

// The corpus gets the first seeds, and the first few that restore a backup.
func TestRecordCorpus(t *testing.T) {
	if *corpusRelease == "" {
		t.Skip("make corpus runs this")
	}
	r := Recorder{WriteState: raftfsm.WriteSnapshot}
	const plain, restoring = 30, 8
	for seed, restored := uint64(1), 0; seed <= plain || restored < restoring; seed++ {
		counts, violation := Run(t, seed, nil, nil)
		if violation != nil || seed > 1000 {
			t.Fatalf("seed %d, after %d restores: %v", seed, restored, violation)
		}
		if counts["fault: restore from a backup"] > 0 {
			restored++
		} else if seed > plain {
			continue
		}
		r.Begin(fmt.Sprint("simulation seed ", seed))
		_, _ = Run(t, seed, nil, &r) // It repeats the run above.
	}
	c, err := r.Finish()
	if err == nil {
		err = c.Write(filepath.Join("../../../raftfsm/testdata/corpus", *corpusRelease+"-simulation"+corpus.Extension))
	}
	if err != nil {
		t.Fatal(err)
	}
}
