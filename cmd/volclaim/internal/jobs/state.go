package jobs

import (
	"iter"

	"github.com/spf13/cobra"

	"github.com/volclaim/volclaim/cmd/volclaim/internal/local"
	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
)

// lazyState is the state that files are read for. It is loaded only if the reader asks,
// so a file that doesn't parse is refused before anything is opened or dialled.
type lazyState struct {
	load func() (*state.Snapshot, error)
	// level is set if it is known without loading.
	level structs.Level

	loaded *state.Snapshot
	// err is the failure to load. The state then reads as empty.
	err error
}

// dataDirState is at the newest level, since `place` and `run` raise a data directory to it.
func dataDirState(cmd *cobra.Command, dir string) *lazyState {
	return &lazyState{level: structs.NewestLevel(), load: func() (*state.Snapshot, error) { return local.ReadState(cmd, dir) }}
}

func (l *lazyState) snapshot() *state.Snapshot {
	if l.loaded == nil {
		if l.loaded, l.err = l.load(); l.err != nil {
			l.loaded = state.NewStore().Snapshot()
		}
	}
	return l.loaded
}

func (l *lazyState) Level() structs.Level {
	if l.level != 0 {
		return l.level
	}
	return l.snapshot().Level()
}

func (l *lazyState) Nodes() iter.Seq[*structs.NodeFacts] { return l.snapshot().Nodes() }

func (l *lazyState) VolumesOfPlugin(id structs.PluginID) iter.Seq[*structs.Volume] {
	return l.snapshot().VolumesOfPlugin(id)
}

func (l *lazyState) Volume(key structs.VolumeKey) *structs.Volume { return l.snapshot().Volume(key) }

func (l *lazyState) Disks() iter.Seq[*structs.Disk] { return l.snapshot().Disks() }

func (l *lazyState) Driver(id structs.PluginID) *structs.Driver { return l.snapshot().Driver(id) }
