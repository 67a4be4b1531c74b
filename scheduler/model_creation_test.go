package scheduler_test

import (
	"slices"

	"pgregory.net/rapid"

	"github.com/volclaim/volclaim/internal/testkit/model"
	"github.com/volclaim/volclaim/structs"
)

func (w *twins) uncreated() []*model.Volume {
	return slices.DeleteFunc(slices.Clone(w.model.Volumes), func(v *model.Volume) bool { return v.State == structs.VolumeReady })
}

func (w *twins) volumeRef(v *model.Volume) structs.VolumeRef {
	return w.Snapshot().Volume(v.Key()).Ref()
}

// beginCreate asks for each volume, whether or not it is due.
func (w *twins) beginCreate(t *rapid.T) {
	for _, v := range w.uncreated() {
		w.expect(t, &structs.BeginCreate{Volume: w.volumeRef(v)}, w.model.BeginCreate(v))
	}
}

// endCreate plays a plugin's answer for each volume, including those that no call was made for.
func (w *twins) endCreate(t *rapid.T) {
	for _, v := range w.uncreated() {
		madeFor := v.MadeFor
		if rarely(t, "answer to an earlier call") {
			madeFor = w.drawModelNode(t).ID
		}
		switch node := w.model.Node(madeFor); {
		case rarely(t, "retry"):
			w.do(&structs.RetrySites{Volume: w.volumeRef(v)})
			w.model.RetryFull(v)
		case node != nil && rapid.Bool().Draw(t, "no room"):
			failure := structs.Failure{Code: structs.CodePluginError, Message: "no room"}
			w.do(&structs.FailVolume{Volume: w.volumeRef(v), State: structs.VolumeCreating, Failure: failure, NoRoomOn: madeFor})
			w.model.NoRoom(v, node)
		default:
			places := oneOf(t, "places", v.Places, nil, []structs.Topology{{"zone": "a"}})
			w.do(&structs.FinishCreate{Volume: w.volumeRef(v), Node: madeFor, ExternalID: structs.ExternalID(v.ID), Topologies: places})
			w.model.FinishCreate(v, madeFor, places)
		}
	}
}
