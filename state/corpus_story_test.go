package state_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
)

// corpusStories reach what neither the simulation nor random commands do. They expect
// no result: the corpus records whatever this build answers.
var corpusStories = map[string]func(*corpusStory){
	"two nodes with one CSI node ID":     (*corpusStory).sharedCSINode,
	"a node changes its CSI node ID":     (*corpusStory).changedCSINode,
	"nodes disagree on being node-local": (*corpusStory).disputedNodeLocal,
	"refusals with many holders":         (*corpusStory).manyHolders,
	"rare refusals":                      (*corpusStory).rareRefusals,
	"text that is not ASCII":             (*corpusStory).foreignText,
	"results are forgotten":              (*corpusStory).forgottenResults,
	"two agents with one node ID":        (*corpusStory).twoAgents,
	"health":                             (*corpusStory).health,
	"a volume is modified and mended":    (*corpusStory).modifyAndMend,
	"quotas":                             (*corpusStory).quotas,
	"large commands":                     (*corpusStory).largeCommands,
	"a running workload moves in":        (*corpusStory).adoption,
}

type corpusStory struct {
	t        *testing.T
	recorder *corpusRecorder
	store    *state.Store
}

func (s *corpusStory) apply(entry state.Entry) {
	applyAndRecord(s.recorder, s.store, entry)
}

func (s *corpusStory) send(p structs.Proposal) {
	s.apply(state.Entry{Index: s.store.Snapshot().Index() + 1, Term: 1, Proposal: p})
}

func (s *corpusStory) do(command structs.Command) structs.Proposal {
	seen := s.store.Snapshot().Index()
	p := structs.Proposal{ID: structs.RequestID(fmt.Sprint("r", seen+1)), Seen: seen, Time: structs.Timestamp(seen), Command: command}
	s.send(p)
	return p
}

// advance takes that many rounds of the steps that are due.
func (s *corpusStory) advance(rounds int) {
	for range rounds {
		for _, step := range dueSteps(s.store.Snapshot()) {
			s.do(step)
		}
	}
}

func (s *corpusStory) settle() { s.advance(8) }

// restore goes on from the state's rows, as amend returns them.
func (s *corpusStory) restore(amend func([]state.Row) []state.Row) {
	var rows []state.Row
	for row := range s.store.Snapshot().Rows() {
		rows = append(rows, row)
	}
	built, err := state.Build(func(yield func(state.Row, error) bool) {
		for _, row := range amend(rows) {
			if !yield(row, nil) {
				return
			}
		}
	})
	if err != nil {
		s.t.Fatal(err)
	}
	s.store.Restore(built)
	s.recorder.Restored(built)
}

func (s *corpusStory) reload() { s.restore(func(rows []state.Row) []state.Row { return rows }) }

func (s *corpusStory) report(node structs.NodeID, plugins ...structs.PluginReport) {
	s.do(&structs.ReportNodes{Nodes: []structs.NodeReport{{ID: node, Plugins: plugins}}})
}

// volume registers an existing disk, as amended.
func (s *corpusStory) volume(id structs.VolumeID, mode structs.AccessMode, amend ...func(*structs.VolumeSpec)) {
	spec := structs.VolumeSpec{ID: id, Plugin: "disk", ExternalID: structs.ExternalID("x-" + id), Capabilities: []structs.Capability{fileSystem(mode)}}
	for _, f := range amend {
		f(&spec)
	}
	s.do(&structs.RegisterVolumes{Volumes: []structs.VolumeSpec{spec}})
}

func (s *corpusStory) claim(owner structs.OwnerID, node structs.NodeID, volumes ...structs.VolumeRequest) structs.Proposal {
	return s.do(&structs.Reserve{Requests: []structs.Request{{Owner: structs.Owner{ID: owner}, Node: node, Volumes: volumes}}})
}

func (s *corpusStory) release(owners ...structs.OwnerID) { s.do(&structs.Release{Owners: owners}) }

func (s *corpusStory) ref(id structs.VolumeID) structs.VolumeRef {
	if v := s.store.Snapshot().Volume(structs.VolumeKey{Namespace: structs.DefaultNamespace, ID: id}); v != nil {
		return v.Ref()
	}
	return structs.VolumeRef{}
}

func (*corpusStory) disk(csiNode structs.CSINodeID) structs.PluginReport {
	p := diskPlugin()
	p.CSINode = csiNode
	return p
}

func (s *corpusStory) sharedCSINode() {
	nfs := nfsPlugin()
	nfs.CSINode = "i-1"
	s.report("n1", s.disk("i-1"), nfs)
	s.volume("shared", structs.MultiNodeMultiWriter)
	s.volume("single", structs.SingleNodeWriter)
	s.volume("share", structs.MultiNodeMultiWriter, func(v *structs.VolumeSpec) { v.Plugin = "nfs" })
	s.claim("a", "n1", structs.VolumeRequest{Source: "shared"})
	s.settle()
	s.report("n2", s.disk("i-1"), nfs)
	s.do(&structs.ReportNodes{Nodes: []structs.NodeReport{
		{ID: "n3", Plugins: []structs.PluginReport{s.disk("")}}, {ID: "n4", Plugins: []structs.PluginReport{s.disk("n3")}},
	}})
	s.reload()
	for _, node := range []structs.NodeID{"n2", "n1", "n3", "n4"} {
		for _, volume := range []structs.VolumeID{"shared", "single", "share"} {
			s.claim(structs.OwnerID(fmt.Sprint(volume, "-", node)), node, structs.VolumeRequest{Source: volume})
		}
	}
	s.settle()
	s.release("a", "shared-n1", "single-n2")
	s.settle()
	s.do(&structs.FenceNode{Node: "n1", Reason: structs.FenceOff})
	s.claim("b", "n2", structs.VolumeRequest{Source: "single"})
	s.settle()
}

// changedCSINode stops an attachment at each step of its life, with a node of its own.
func (s *corpusStory) changedCSINode() {
	const stepsUp, stepsDown = 5, 4
	for steps := range stepsUp + stepsDown {
		node, volume := structs.NodeID(fmt.Sprint("n", steps)), structs.VolumeID(fmt.Sprint("v", steps))
		first, second := structs.OwnerID("a-"+node), structs.OwnerID("b-"+node)
		s.report(node, s.disk(structs.CSINodeID("old-"+node)))
		s.volume(volume, structs.MultiNodeMultiWriter)
		s.volume("other-"+volume, structs.SingleNodeWriter)
		s.settle()
		s.claim(first, node, structs.VolumeRequest{Source: volume})
		s.advance(min(steps, stepsUp))
		if steps >= stepsUp {
			s.release(first)
			s.advance(steps - stepsUp)
		}
		s.report(node, s.disk(structs.CSINodeID("new-"+node)))
		s.claim(second, node, structs.VolumeRequest{Source: volume}, structs.VolumeRequest{Source: "other-" + volume})
		s.reload()
		s.settle()
		s.report(node)
		s.report(node, s.disk(""))
		s.release(first)
		s.settle()
	}
}

func (s *corpusStory) disputedNodeLocal() {
	local, networked := diskPlugin(), diskPlugin()
	local.Features |= structs.FeatureNodeLocal
	for round, reports := range [][3]structs.PluginReport{
		{networked, networked, networked}, {networked, networked, local}, {local, networked, local}, {local, local, local}, {networked, local, networked},
	} {
		for i, report := range reports {
			s.report(structs.NodeID(fmt.Sprint("n", i)), report)
		}
		s.reload()
		made, existing, pinned := structs.VolumeID(fmt.Sprint("made", round)), structs.VolumeID(fmt.Sprint("existing", round)), structs.VolumeID(fmt.Sprint("pinned", round))
		s.volume(made, structs.MultiNodeMultiWriter, func(v *structs.VolumeSpec) { v.ExternalID = "" })
		s.volume(existing, structs.MultiNodeMultiWriter)
		s.volume(pinned, structs.MultiNodeMultiWriter, func(v *structs.VolumeSpec) { v.Node = "n2" })
		s.do(&structs.BeginCreate{Volume: s.ref(made)})
		s.claim(structs.OwnerID(made), "n0", structs.VolumeRequest{Source: made})
		s.do(&structs.SelectNode{Node: "n0", Volumes: []structs.VolumeKey{{Namespace: structs.DefaultNamespace, ID: made}}})
		s.settle()
		for _, volume := range []structs.VolumeID{made, existing, pinned, "made0"} {
			for _, node := range []structs.NodeID{"n0", "n1", "n2"} {
				s.claim(structs.OwnerID(fmt.Sprint(volume, "-", node, "-", round)), node, structs.VolumeRequest{Source: volume})
			}
		}
		s.settle()
	}
}

func (s *corpusStory) manyHolders() {
	const holders = structs.MaxHolders + 20
	s.report("n1", diskPlugin())
	s.report("n2", diskPlugin())
	s.volume("full", structs.MultiNodeMultiWriter, func(v *structs.VolumeSpec) { v.MaxWriters = structs.AtMost(holders) })
	s.volume("local", structs.SingleNodeMultiWriter)
	var refused []structs.Proposal
	for i := range holders {
		// The order of the holders is neither that of their claims nor of their IDs.
		owner := structs.Owner{ID: structs.OwnerID(fmt.Sprint("h", i)), Job: fmt.Sprint("job", i%3), Group: "g", Index: i * 7 % 11}
		s.do(&structs.Reserve{Requests: []structs.Request{{Owner: owner, Node: "n1", Volumes: []structs.VolumeRequest{{Source: "full"}, {Source: "local"}}}}})
		if i < 5 || i%33 == 0 {
			refused = append(refused, s.claim("late", "n2", structs.VolumeRequest{Source: "local"}))
		}
	}
	refused = append(refused, s.claim("late", "n2", structs.VolumeRequest{Source: "full"}))
	repeat := func() {
		for _, p := range refused {
			s.send(p)
		}
	}
	repeat()
	s.release("h0", "h1")
	repeat()
	s.reload()
	repeat()
}

func (s *corpusStory) rareRefusals() {
	disk, bare := diskPlugin(), structs.PluginReport{ID: "bare", Healthy: true, Features: structs.FeatureNeedsController}
	crowded := disk
	crowded.MaxVolumes = 1
	s.report("n1", disk, bare, lvmPlugin())
	s.report("n2", disk, lvmPlugin())
	s.report("n3", crowded)
	use := func(volume structs.VolumeID) {
		s.claim(structs.OwnerID(volume), "n1", structs.VolumeRequest{Source: volume})
	}
	fresh := func(v *structs.VolumeSpec) { v.ExternalID = "" }
	broken := structs.Failure{Code: structs.CodePluginError, Message: "no", Final: true}

	s.volume("absent", structs.SingleNodeWriter, fresh, func(v *structs.VolumeSpec) { v.Unavailable = "its PersistentVolume is absent" })
	s.volume("classless", structs.SingleNodeWriter, fresh, func(v *structs.VolumeSpec) { v.Plugin = "" })
	s.volume("classy", structs.SingleNodeWriter, fresh, func(v *structs.VolumeSpec) { v.Plugin, v.Class = "", "gold" })
	s.volume("clone", structs.SingleNodeWriter, fresh, func(v *structs.VolumeSpec) { v.Source.Volume = "nothing" })
	s.volume("unmade", structs.SingleNodeWriter, fresh, func(v *structs.VolumeSpec) { v.Plugin = "bare" })
	s.volume("owned", structs.SingleNodeWriter, fresh, func(v *structs.VolumeSpec) { v.Owner = "someone" })
	s.volume("uncontrolled", structs.SingleNodeWriter, func(v *structs.VolumeSpec) { v.Plugin = "bare" })
	s.volume("failed", structs.SingleNodeWriter, fresh)
	use("failed")
	s.do(&structs.BeginCreate{Volume: s.ref("failed")})
	s.do(&structs.FailVolume{Volume: s.ref("failed"), State: structs.VolumeCreating, Failure: broken})
	s.volume("rejected", structs.SingleNodeWriter)
	s.do(&structs.FinishValidate{Volume: s.ref("rejected"), Capabilities: []structs.Capability{fileSystem(structs.SingleNodeWriter)}, Rejection: &broken})
	s.volume("large", structs.SingleNodeWriter, fresh, func(v *structs.VolumeSpec) { v.Plugin, v.Capacity.MinBytes = "lvm", 100 })
	s.do(&structs.ReportRoom{Nodes: []structs.NodeID{"n1"}, Room: structs.Room{Plugin: "lvm", Bytes: 99}})
	s.volume("half", structs.SingleNodeWriter, fresh, func(v *structs.VolumeSpec) { v.Plugin, v.Capacity.MinBytes = "lvm", 50 })
	s.volume("other-half", structs.SingleNodeWriter, fresh, func(v *structs.VolumeSpec) { v.Plugin, v.Capacity.MinBytes = "lvm", 50 })
	s.do(reserve("halves", "n1", "half", "other-half"))
	s.volume("elsewhere", structs.SingleNodeWriter, func(v *structs.VolumeSpec) { v.Plugin, v.Node = "lvm", "n2" })
	for _, volume := range []structs.VolumeID{"absent", "classless", "classy", "clone", "unmade", "owned", "uncontrolled", "failed", "rejected", "large", "elsewhere"} {
		use(volume)
	}
	s.report("n4", structs.PluginReport{ID: "bare", Features: structs.FeatureController})
	use("uncontrolled")
	s.volume("doomed", structs.SingleNodeWriter, fresh)
	s.settle()
	s.do(&structs.DeleteVolume{Volume: structs.VolumeKey{Namespace: structs.DefaultNamespace, ID: "doomed"}})
	use("doomed")

	// Each pair of modes and intents meets on one node and on two.
	s.volume("any", structs.MultiNodeMultiWriter, func(v *structs.VolumeSpec) {
		for _, mode := range structs.AccessModes() {
			v.Capabilities = append(v.Capabilities, fileSystem(mode))
		}
	})
	var requests []structs.VolumeRequest
	for _, mode := range structs.AccessModes() {
		for _, intent := range []structs.Intent{structs.IntentRead, structs.IntentWrite} {
			requests = append(requests, structs.VolumeRequest{Source: "any", Capability: fileSystem(mode), Intent: intent})
		}
	}
	for _, first := range requests {
		s.claim("first", "n1", first)
		for _, second := range requests {
			for _, node := range []structs.NodeID{"n1", "n2"} {
				s.claim("second", node, second)
				s.release("second")
			}
		}
		s.release("first")
	}

	s.volume("one-writer", structs.MultiNodeSingleWriter)
	s.claim("writer", "n3", structs.VolumeRequest{Source: "one-writer"})
	s.claim("reader", "n3", structs.VolumeRequest{Source: "one-writer", Intent: structs.IntentRead})
	s.claim("extra", "n3", requests[0])
	s.settle()
	s.release("writer")
	s.claim("writer", "n3", structs.VolumeRequest{Source: "one-writer"})
	s.settle()
	s.claim("writer", "n1", structs.VolumeRequest{Source: "one-writer"})
	s.do(&structs.MarkRestored{Epoch: 1 << 20})
	s.claim("plain", "n1")
}

func (s *corpusStory) foreignText() {
	for i, text := range []string{
		"Größe", "ДАННЫЕ", "数据", "İSTANBUL", "ΟΔΟΣ", "\u212a", "ǅ", "\U0001e900", // scripts, and odd cases
		"می\u200cخواهم", "👩\u200d💻", "a\u00a0b", "a\u3000b", `"\`, // joiners, spaces and quotes
		"\U0001fae8", "\U00031350", // new in Unicode 15.0
		"\u2ffc", "\U0002ebf0", "\U0001fae9", "\ua7cb", "\u1c89", "\U00010d50", "\u20c1", "\ua7ce", // newer
		"\u202e", "\u0085", "\u2028", "\u00ad", "\ue000", "\ufffd", "\U0010ffff", "\xff\xc0", "\a\t\x7f", // never printable
	} {
		node, volume := structs.NodeID(fmt.Sprint("n", i)), structs.VolumeID(fmt.Sprint("v", i))
		plugin := diskPlugin()
		plugin.Topology = structs.Topology{text: text}
		s.report(structs.NodeID(text), s.disk(structs.CSINodeID(text)))
		s.report(node, plugin)
		s.volume(structs.VolumeID(text), structs.SingleNodeWriter)
		s.claim(structs.OwnerID(text), node, structs.VolumeRequest{Source: structs.VolumeID(text)})
		s.claim("typo", node, structs.VolumeRequest{Source: structs.VolumeID(text + "x")})
		s.do(&structs.DrainNode{Node: structs.NodeID("no " + text)})
		s.do(&structs.DeregisterClass{Class: structs.ClassID(text)})
		s.do(&structs.PauseVolume{Volume: structs.VolumeKey{Namespace: structs.Namespace(text), ID: structs.VolumeID(text)}})
		s.do(&structs.ForgetClaim{Claim: structs.ClaimKey{Owner: structs.OwnerID(text), Name: "no " + structs.ClaimName(text)}})

		// The last keys are the lower cases that later versions of Unicode give to the newer letters.
		for j, key := range []string{strings.ToLower(text), strings.ToUpper(text), "\u0264", "\u1c8a", "\U00010d70", "\ua7cf"} {
			if j < 2 || strings.ContainsAny(text, "\ua7cb\u1c89\U00010d50\ua7ce") {
				id := structs.VolumeID(fmt.Sprint(volume, "-", j))
				s.volume(id, structs.SingleNodeWriter, func(v *structs.VolumeSpec) { v.Topologies = []structs.Topology{{key: text}} })
				s.claim(structs.OwnerID(id), node, structs.VolumeRequest{Source: id})
			}
		}

		s.volume(volume, structs.SingleNodeWriter, func(v *structs.VolumeSpec) { v.ExternalID = "" })
		s.do(&structs.BeginCreate{Volume: s.ref(volume)})
		s.do(&structs.FailVolume{Volume: s.ref(volume), State: structs.VolumeCreating, Failure: structs.Failure{
			Code: structs.CodePluginError, Message: "x" + strings.Repeat(text, 1+i%2*2048), Final: true,
		}})
		s.claim("failed", node, structs.VolumeRequest{Source: volume})
		plugin.Healthy, plugin.Message = false, text
		s.report(node, plugin)
		s.claim("unhealthy", node, structs.VolumeRequest{Source: volume + "-0"})
	}
}

// forgottenResults starts from a state whose window of results has moved on.
func (s *corpusStory) forgottenResults() {
	first := s.do(&structs.DrainNode{Node: "n1"})
	s.report("n1", diskPlugin())
	s.apply(state.Entry{Index: 1, Term: 1, Proposal: structs.Proposal{Command: first.Command}})
	s.send(first)
	s.restore(func(rows []state.Row) []state.Row {
		rows[0].Header.ReceiptsAfter = 2
		return rows[:len(rows)-2]
	})
	s.send(first)
	s.send(structs.Proposal{Command: first.Command})
	s.do(first.Command)
}

// largeCommands would show a limit that is put on entries which were taken without it.
func (s *corpusStory) largeCommands() {
	plugins, wide := make([]structs.PluginReport, 300), structs.Topology{}
	for i := range plugins {
		plugins[i] = structs.PluginReport{ID: structs.PluginID(fmt.Sprint("p", i)), Healthy: true}
		wide[fmt.Sprint("key", i)] = "value"
	}
	plugins[0].Topology, plugins[1].Topology = wide, structs.Topology{strings.Repeat("k", 5000): strings.Repeat("v", 5000)}
	plugins[2].CSINode = structs.CSINodeID(strings.Repeat("i", 1024))
	s.report("n1", append(plugins, diskPlugin())...)
	long := strings.Repeat("x", 100_000)
	s.volume("long", structs.MultiNodeMultiWriter, func(v *structs.VolumeSpec) {
		v.Parameters, v.Context, v.Secrets = map[string]string{"a": long, "b": "\xff"}, map[string]string{"\xff": long}, password("\xff"+long)
		v.Mount.Flags = []structs.Secret{structs.NewSecret(long), structs.NewSecret("\xff")}
	})
	s.volume("wide", structs.MultiNodeMultiWriter, func(v *structs.VolumeSpec) { v.Parameters = wide })
	s.do(&structs.RegisterClass{Class: structs.Class{ID: "long", Plugin: "disk", Parameters: map[string]string{"\xff": long}}})
	s.volume(structs.VolumeID(long[:1020]), structs.SingleNodeWriter)
	s.volume(structs.VolumeID(long[:1025]), structs.SingleNodeWriter)
	s.claim("long", "n1", structs.VolumeRequest{Source: "long"})
	s.settle()
	claims := make([]structs.VolumeRequest, 1025)
	for i := range claims {
		claims[i] = structs.VolumeRequest{Name: structs.ClaimName(fmt.Sprint("c", i)), Source: "wide"}
	}
	s.claim("too many", "n1", claims...)
	s.claim("many", "n1", claims[1:]...)
	s.release("many")
}

func (s *corpusStory) quotas() {
	s.do(quotaOf(1, 10))
	for i, bytes := range []int64{0, 11, 5, 5} {
		s.do(register(ofSize(newDisk(structs.VolumeID(fmt.Sprint("v", i))), bytes)))
	}
}

func (s *corpusStory) twoAgents() {
	s.report("old", diskPlugin())
	s.do(reportAs("first", "n1", diskPlugin()))
	s.volume("data", structs.SingleNodeWriter)
	for _, node := range []structs.NodeID{"old", "n1"} {
		r := request("writer", node, "data")
		r.NodeLevel = 2
		s.do(&structs.Reserve{Requests: []structs.Request{r}})
	}
	s.do(&structs.RegisterDrivers{Drivers: []structs.Driver{{Plugin: "disk", PodInfo: true}}})
	for _, id := range []structs.VolumeID{"data", "scratch"} {
		r := inlineRequest("inline", "n1", id, "1")
		s.do(templatesOf(r))
		s.do(reserving(r))
	}
	s.settle()
	s.do(reportAs("clone", "n1", diskPlugin()))
	s.do(&structs.FenceNode{Node: "n1", Reason: structs.FenceOff})
	s.do(reportAs("clone", "n1", diskPlugin()))
	s.settle()
}

func (s *corpusStory) adoption() {
	s.do(reportAs("first", "n1", diskPlugin()))
	s.volume("data", structs.SingleNodeWriter)
	s.do(reserveForeign("db", "data"))
	of := func() structs.OwnerClaims { return ownerClaims(s.store.Snapshot(), "db") }
	s.do(&structs.BeginAdopt{Of: of()})
	s.settle()
	s.do(&structs.FinishAdopt{Of: of()})
	s.do(handBack(of()))
	s.do(&structs.CancelAdopt{Of: of()})
	s.settle()
}
