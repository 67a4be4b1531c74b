package limits

import (
	"reflect"

	"github.com/volclaim/volclaim/structs"
)

// The limits on a command or a message as a whole.
const (
	// CommandBytes is also what a log entry holds.
	CommandBytes = 32 << 20
	// Items bounds the nodes, volumes, requests or claims of one command or message.
	Items = 200_000
	// Names bounds a list of owners or nodes. It is high because ReleaseOrphans
	// must list every living owner at once.
	Names = 2_000_000
	// Records bounds the structures in all the lists of one message to a server.
	Records = 1_000_000
	// Values bounds the keys and values of every kind in one message to a server.
	Values = 8_000_000
	// Plugins bounds a node's report. The state compares two reports' plugins in pairs.
	Plugins = 256
	// Steps bounds a ReportSteps. Its receipt lists each step that failed, and all servers keep that.
	Steps = 256
	// AnswerBytes bounds what is stored of a plugin's answer, as it is encoded, so that
	// it fits in a node's message to the leader.
	AnswerBytes = 3 << 20

	// A batch takes many commands, so it may hold all that a set of files can.
	batchRequests = 1_000_000
	batchClaims   = 4_000_000

	nameBytes = 1024
	// A message is cut to 2 KiB when it is stored, so this only spares the log.
	messageBytes = 64 << 10
	// Each of a node's reports is applied in full, though only the last one stays.
	reportsOfOneNode = 16
)

// bound limits one list or map.
type bound struct{ items, bytes int }

// A plugin's gRPC server takes 4 MiB. The largest call, CreateVolume, holds the
// parameters and secrets of a volume and its class, two lists of topologies, and the
// mount flags once for each capability. Their bounds add up to less than that.
var (
	anyList = bound{1024, CommandBytes}
	anyMap  = bound{8192, 512 << 10}
	bounds  = map[reflect.Type]bound{
		reflect.TypeFor[[]structs.NodeReport]():   {Items, CommandBytes},
		reflect.TypeFor[[]structs.VolumeSpec]():   {Items, CommandBytes},
		reflect.TypeFor[[]structs.DiskSpec]():     {Items, CommandBytes},
		reflect.TypeFor[[]structs.SnapshotSpec](): {Items, CommandBytes},
		reflect.TypeFor[[]structs.Quota]():        {Items, CommandBytes},
		reflect.TypeFor[[]structs.VolumeKey]():    {Items, CommandBytes},
		reflect.TypeFor[[]structs.Request]():      {Items, CommandBytes},
		reflect.TypeFor[[]structs.Reserve]():      {Items, CommandBytes},
		reflect.TypeFor[[]structs.ReportedStep](): {Steps, CommandBytes},
		reflect.TypeFor[[]structs.SelectNode]():   {Items, CommandBytes},
		reflect.TypeFor[[]structs.OwnerID]():      {Names, CommandBytes},
		reflect.TypeFor[[]structs.NodeID]():       {Names, CommandBytes},
		reflect.TypeFor[[]structs.PluginReport](): {Plugins, 1 << 20},
		reflect.TypeFor[[]structs.Topology]():     {8192, 512 << 10},
		reflect.TypeFor[structs.Topology]():       {512, 64 << 10},
		reflect.TypeFor[[]structs.Secret]():       {1024, 32 << 10},
	}
)

// Check returns a [structs.ErrInvalid] if the command is beyond a limit, or holds
// text that no plugin can be sent. It doesn't validate the command otherwise.
func Check(command structs.Command) error {
	var w walker
	switch command.(type) {
	case *structs.FinishCreate, *structs.FinishAttach, *structs.FinishSweep:
		// The plugin has done its work, and to refuse its answer would lose track of that.
		w.onlyTotal = true
	}
	if err := w.check(command); err != nil {
		return err
	}
	switch c := command.(type) {
	case *structs.Reserve:
		if c != nil {
			return checkClaims(c.Requests, Items)
		}
	case *structs.Commit:
		if c != nil {
			var requests []structs.Request
			for i := range c.Steps {
				requests = append(requests, c.Steps[i].Requests...)
			}
			return checkClaims(requests, Items)
		}
	case *structs.ReportNodes:
		if c != nil {
			return checkRepeats(c.Nodes)
		}
	}
	return nil
}

// CheckBatch is like [Check] for requests that are to be placed. Unless they must be
// reserved in one command, their sum may be larger than one.
func CheckBatch(requests []structs.Request, oneCommand bool) error {
	maxRequests, maxClaims := batchRequests, batchClaims
	if oneCommand {
		maxRequests, maxClaims = Items, Items
	}
	if len(requests) > maxRequests {
		return structs.Errorf(structs.ErrInvalid, "the batch has %d requests, and the limit is %d; split it", len(requests), maxRequests)
	}
	var w walker
	for i := range requests {
		if !oneCommand {
			w.size = 0
		}
		if err := w.check(&requests[i]); err != nil {
			return err
		}
	}
	return checkClaims(requests, maxClaims)
}

// CheckNodes is like [Check] for the nodes that are offered to a batch.
func CheckNodes(nodes []structs.NodeID) error {
	if len(nodes) > Items {
		return structs.Errorf(structs.ErrInvalid, "%d nodes are offered, and the limit is %d", len(nodes), Items)
	}
	return CheckPart(&nodes)
}

// CheckPart is like [Check] for a part of a command or a message, such as a map of
// parameters or a pointer to a plugin's report.
func CheckPart(part any) error { return new(walker).check(part) }

// Size returns the bytes of text in a part of a command, and one more for each item
// of a list or map. An encoding is never smaller. It stops counting at [CommandBytes].
func Size(part any) int {
	w := walker{onlyTotal: true}
	_ = w.value(reflect.ValueOf(part)) // The size itself shows that it is too large.
	return w.size
}

func checkClaims(requests []structs.Request, limit int) error {
	claims := 0
	for i := range requests {
		claims += len(requests[i].Volumes)
	}
	if claims > limit {
		return structs.Errorf(structs.ErrInvalid, "the requests ask for %d claims, and the limit is %d; split them", claims, limit)
	}
	return nil
}

func checkRepeats(reports []structs.NodeReport) error {
	if len(reports) <= reportsOfOneNode {
		return nil
	}
	counts := make(map[structs.NodeID]int, len(reports))
	for _, report := range reports {
		if counts[report.ID]++; counts[report.ID] > reportsOfOneNode {
			return structs.Errorf(structs.ErrInvalid, "node %q is reported too often in one command; the limit is %d times", report.ID, reportsOfOneNode)
		}
	}
	return nil
}
