package csifault

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
)

// Check reports each call that broke a rule of the specification:
//   - One controller call is in flight for a volume, and one node call for a volume on a node. A call that was
//     abandoned doesn't count, since its caller can't know when it ends.
//   - Attach, stage and publish each follow the success of the step before, if the plugin has that step.
//   - Unstage, detach and delete each follow the undoing of every later step that was begun, successful or not.
//     A detach whose reason is a fence waives the node's steps.
//   - A detach names a node.
func (r *Recorder) Check() error { return errors.Join(r.judge().faults...) }

// CheckUndone is Check, and also reports each attach, stage and publish that was begun and not undone.
func (r *Recorder) CheckUndone() error {
	j := r.judge()
	for _, volume := range slices.Sorted(maps.Keys(j.volumes)) {
		for _, node := range slices.Sorted(maps.Keys(j.volumes[volume])) {
			if left := j.volumes[volume][node].leftFrom(Attach); left != "" {
				j.faults = append(j.faults, fmt.Errorf("volume %q on node %q: %s was never undone", volume, node, left))
			}
		}
	}
	return errors.Join(j.faults...)
}

// progress is what a caller knows of one step.
type progress int

const (
	undone progress = iota
	unknown
	done
)

// A use is one volume on one node.
type use struct {
	attach, stage progress
	targets       map[string]bool
	fenced        bool
}

// leftFrom names a step, first or a later one, that is not undone.
func (u *use) leftFrom(first Method) string {
	switch {
	case len(u.targets) > 0:
		return fmt.Sprintf("the publish at %q", slices.Min(slices.Collect(maps.Keys(u.targets))))
	case u.stage != undone && first != Publish:
		return "the stage"
	case u.attach != undone && first == Attach:
		return "the attach"
	}
	return ""
}

// A lane holds the calls that may not overlap.
type lane struct{ name, volume, node string }

func laneOf(c *Call) lane {
	switch {
	case c.Method == Create:
		return lane{name: c.Name}
	case c.Method.onNode():
		return lane{volume: c.Volume, node: c.Node}
	}
	return lane{volume: c.Volume}
}

type judge struct {
	volumes  map[string]map[string]*use
	inFlight map[lane][]*Call
	faults   []error
}

func (r *Recorder) judge() *judge {
	r.mu.Lock()
	defer r.mu.Unlock()
	j := &judge{volumes: map[string]map[string]*use{}, inFlight: map[lane][]*Call{}}
	for _, m := range r.history {
		c := &r.calls[m.call]
		switch l := laneOf(c); {
		case l == lane{}:
		case m.end:
			j.inFlight[l] = slices.DeleteFunc(j.inFlight[l], func(other *Call) bool { return other == c })
			j.end(c)
		case c.Abandoned:
			// The proxy may hear of the caller's next call before this one's end, or even its start.
			j.begin(c)
		default:
			for _, other := range j.inFlight[l] {
				j.faults = append(j.faults, fmt.Errorf("%v overlaps %v", c, other))
			}
			j.inFlight[l] = append(j.inFlight[l], c)
			j.begin(c)
		}
	}
	return j
}

func (j *judge) use(c *Call) *use {
	if j.volumes[c.Volume] == nil {
		j.volumes[c.Volume] = map[string]*use{}
	}
	if j.volumes[c.Volume][c.Node] == nil {
		j.volumes[c.Volume][c.Node] = &use{targets: map[string]bool{}}
	}
	return j.volumes[c.Volume][c.Node]
}

func (j *judge) begin(c *Call) {
	u := j.use(c)
	needs := func(advertised bool, step progress, name string) {
		if advertised && step != done {
			j.faults = append(j.faults, fmt.Errorf("%v came without a successful %s", c, name))
		}
	}
	follows := func(left string) {
		if left != "" {
			j.faults = append(j.faults, fmt.Errorf("%v came before %s was undone", c, left))
		}
	}
	if u.fenced && c.Method.onNode() {
		return // A node may not know that it was fenced.
	}
	switch c.Method {
	case Attach:
		u.attach, u.fenced = max(u.attach, unknown), false
	case Stage:
		needs(c.steps.attach, u.attach, "attach")
		u.stage = max(u.stage, unknown)
	case Publish:
		needs(c.steps.attach, u.attach, "attach")
		needs(c.steps.stage, u.stage, "stage")
		u.targets[c.Path] = true
	case Unstage:
		follows(u.leftFrom(Publish))
		u.stage = min(u.stage, unknown)
	case Detach:
		if c.Node == "" {
			j.faults = append(j.faults, fmt.Errorf("%v names no node, and so detaches from all", c))
		}
		if isFence(c) {
			*u = use{attach: u.attach, targets: map[string]bool{}, fenced: true}
		}
		follows(u.leftFrom(Stage))
		u.attach = min(u.attach, unknown)
	case Delete:
		for _, node := range slices.Sorted(maps.Keys(j.volumes[c.Volume])) {
			follows(j.volumes[c.Volume][node].leftFrom(Attach))
		}
	}
}

func (j *judge) end(c *Call) {
	// The caller may take NOT_FOUND from a node for success if the mount table agrees, which only it can see.
	ok, gone := c.Code == codes.OK, c.Code == codes.OK || c.Code == codes.NotFound
	switch u := j.use(c); {
	case c.Method == Attach && ok:
		u.attach = done
	case c.Method == Stage && ok && !u.fenced:
		u.stage = done
	case c.Method == Unpublish && gone:
		delete(u.targets, c.Path)
	case c.Method == Unstage && gone:
		u.stage = undone
	case c.Method == Detach && ok:
		u.attach = undone
	}
}

func isFence(c *Call) bool {
	request, _ := c.Request.(*csi.ControllerUnpublishVolumeRequest)
	reason := request.GetReason()
	return reason == csi.ControllerUnpublishVolumeRequest_NODE_OUT_OF_SERVICE ||
		reason == csi.ControllerUnpublishVolumeRequest_NODE_CLEANUP_TIMEOUT
}
