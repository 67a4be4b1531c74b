package sim

import (
	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
)

// Recorder is told of all that changes the replicated state, which starts as a new store's.
type Recorder interface {
	Applied(state.Entry, structs.Result)
	// Restored says that a snapshot or a backup has replaced the state.
	Restored(*state.Snapshot)
}

// Record is like [Run], and tells the recorder of the history's log.
func Record(seed uint64, recorder Recorder) (Counts, *Violation) { return run(seed, nil, recorder) }
