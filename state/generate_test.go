package state_test

import (
	"iter"
	"slices"
	"time"

	"pgregory.net/rapid"

	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
)

// chooser draws commands for one state. Names come from small pools, so that
// commands meet; references are mostly to rows that exist, and sometimes to
// rows that have moved on, or to nothing at all.
type chooser struct {
	t *rapid.T
	// now is the current state, and past one that a slow proposer might still hold.
	now, past *state.Snapshot
}

// number is uniform, where rapid's own draws favour small values.
func (c chooser) number(n int) int {
	const scatter = 0x9e3779b97f4a7c15
	return int((rapid.Uint64().Draw(c.t, "")*scatter + uint64(c.now.Index())*scatter*scatter) >> 33 % uint64(n))
}

func (c chooser) oneIn(n int) bool { return c.number(n) == n-1 }

func pick[T any](c chooser, options ...T) T { return options[c.number(len(options))] }

func rarely[T any](c chooser, options ...T) (value T) {
	if c.oneIn(6) {
		return pick(c, options...)
	}
	return value
}

func name[T ~string](c chooser, pool ...T) T {
	if c.oneIn(60) {
		return pick(c, "", "nobody", pool[0]+"\x00default", "\x1b[2J")
	}
	return pick(c, pool...)
}

func row[T any](c chooser, rows func(*state.Snapshot) iter.Seq[*T]) *T {
	from := c.now
	if c.oneIn(8) {
		from = c.past
	}
	if all := slices.Collect(rows(from)); len(all) > 0 {
		return pick(c, all...)
	}
	return new(T)
}

func (c chooser) node() structs.NodeID   { return name[structs.NodeID](c, "n1", "n2", "n3") }
func (c chooser) owner() structs.OwnerID { return name[structs.OwnerID](c, "a", "a2", "b", "c", "d") }
func (c chooser) plugin() structs.PluginID {
	return name[structs.PluginID](c, "disk", "disk", "nfs", "lvm")
}
func (c chooser) class() structs.ClassID { return name[structs.ClassID](c, "fast", "slow") }
func (c chooser) volumeID() structs.VolumeID {
	return name[structs.VolumeID](c, "data", "data-2", "logs")
}
func (c chooser) disk() structs.ExternalID {
	return name[structs.ExternalID](c, "x1", "x2", "x3", "x4", "x5")
}
func (c chooser) size() int64                     { return pick[int64](c, 0, 10, 20, 30, 40) }
func (c chooser) claim() *structs.Claim           { return row(c, (*state.Snapshot).Claims) }
func (c chooser) attachment() *structs.Attachment { return row(c, (*state.Snapshot).Attachments) }
func (c chooser) volume() *structs.Volume         { return row(c, (*state.Snapshot).Volumes) }
func (c chooser) snapshot() *structs.VolumeSnapshot {
	return row(c, (*state.Snapshot).VolumeSnapshots)
}

// agent and level mostly stay within the state's level.
func (c chooser) agent() structs.AgentID {
	if c.level() == 0 {
		return ""
	}
	return pick[structs.AgentID](c, "first", "first", "first", "clone")
}

func (c chooser) level() structs.Level {
	if c.now.Index() == 0 || c.now.Level() == 1 && !c.oneIn(20) {
		return 0
	}
	return pick(c, 0, structs.NewestLevel(), structs.NewestLevel())
}

func (c chooser) failure() structs.Failure {
	f := structs.Failure{Code: name(c, structs.CodePluginError), Message: "it broke\n", Final: c.oneIn(2)}
	f.NotFound = !f.Final && c.now.Level() > 1
	return f
}

func (c chooser) zones() []structs.Topology { return rarely(c, zone("a"), zone("b")) }

func (c chooser) report(id structs.NodeID) structs.NodeReport {
	report := structs.NodeReport{ID: id, Agent: c.agent(), Level: c.level()}
	for _, p := range []structs.PluginReport{diskPlugin(), nfsPlugin(), lvmPlugin()} {
		p.Healthy, p.MaxVolumes, p.Topology = !c.oneIn(20), rarely(c, 1, 2), pick(c, zone("a"), zone("b"))[0]
		if c.now.Index() > 0 {
			p.CSINode = rarely[structs.CSINodeID](c, "i-1", "i-2", "n1")
			p.Features ^= pick(c, 0, 0, rarely(c, structs.FeatureNodeLocal))
			if c.level() > 0 {
				p.Features |= structs.FeatureModify
			}
		}
		if !c.oneIn(20) {
			report.Plugins = append(report.Plugins, p)
		}
	}
	return report
}

func (c chooser) spec() structs.VolumeSpec {
	spec := structs.VolumeSpec{
		Namespace: rarely[structs.Namespace](c, "", "default", "other"), ID: c.volumeID(), Plugin: c.plugin(),
		MaxWriters: rarely(c, structs.AtMost(1), structs.AtMost(2)), MaxReaders: rarely(c, structs.AtMost(1)),
		ReadOnly: c.oneIn(15), Capacity: structs.CapacityRange{MinBytes: c.size()}, Topologies: c.zones(),
		Context: rarely(c, map[string]string{"share": "1"}, map[string]string{"share": "2"}),
		Secrets: rarely(c, password("one"), password("two")), Reclaim: rarely(c, structs.ReclaimRetain),
	}
	for range 1 + c.number(2) {
		mode := pick(c, structs.MultiNodeMultiWriter, structs.MultiNodeSingleWriter, pick(c, structs.AccessModes()...))
		spec.Capabilities = append(spec.Capabilities, fileSystem(mode))
	}
	if c.level() > 0 {
		spec.OverrideDenial, spec.SendMetadata = c.oneIn(8), c.oneIn(8)
	}
	if c.now.ClassOfKind(structs.ClassForAttributes, "gold") != nil && c.oneIn(2) {
		spec.AttributesClass = "gold"
	}
	switch c.number(15) {
	case 12, 13, 14:
		c.askForDisk(&spec)
	case 0:
		spec.Plugin, spec.Class = "", pick(c, "", c.class())
	case 1:
		spec.Binding = structs.BindOnFirstUse
	case 2:
		spec.Source = pick(c, structs.ContentSource{Volume: c.volumeID()}, structs.ContentSource{Snapshot: "monday"})
	case 3:
		spec.Owner, spec.Unavailable = pick(c, "", c.owner()), rarely(c, "it is absent")
	case 4:
		spec.Node = c.node()
	case 5:
		if c.oneIn(2) && c.level() > 0 {
			return inlineRequest(c.owner(), "", spec.ID, pick(c, "1", "2")).TemplateVolumes()[0]
		}
	default:
		spec.ExternalID = c.disk()
	}
	return spec
}

func (c chooser) request() structs.Request {
	r := structs.Request{Owner: structs.Owner{ID: c.owner(), Job: "job"}, Node: c.node(), NodeLevel: rarely(c, c.level())}
	for i := range pick(c, 0, 1, 1, 1, 1, 2, 2) {
		v := c.volume()
		if i == 0 && v.Spec.Namespace == "other" {
			r.Owner.Namespace = "other"
		}
		r.Volumes = append(r.Volumes, structs.VolumeRequest{
			Name: structs.ClaimName(rune('p' + i)), Source: v.Spec.ID, Widest: !c.oneIn(10),
			Intent: pick(c, "", "", structs.IntentRead), Capability: rarely(c, structs.Capability{}, fileSystem(structs.MultiNodeReaderOnly)),
		})
		if c.oneIn(10) && c.level() > 0 {
			r.Volumes[i].Publish = &structs.PublishOptions{PodInfo: c.oneIn(2), FSGroup: rarely(c, &structs.FSGroup{GID: 7})}
		}
	}
	if c.level() > 0 && c.oneIn(2) {
		// Most of these are for an owner that is placed, and so are updates.
		if a := row(c, (*state.Snapshot).Allocations); a.Node != "" {
			r.Owner, r.Node = a.Owner, a.Node
			r.IfVersion = rarely(c, new(a.Version))
		}
		r.Exact = true
	}
	return r
}

// preemption mostly releases the owner of a claim, and asks for its volume.
func (c chooser) preemption() *structs.Reserve {
	r, victim := c.request(), c.claim()
	if len(r.Volumes) > 0 && !c.oneIn(4) {
		r.Owner.Namespace, r.Volumes[0].Source = victim.Source().Namespace, victim.Source().ID
	}
	return &structs.Reserve{
		Release: []structs.OwnerID{victim.Owner}[:min(1, c.number(4))], Requests: []structs.Request{r},
		Early: c.oneIn(5), HoldFor: pick(c, 20*time.Millisecond, time.Hour, time.Hour),
	}
}

// nextStep returns what a node or controller would report next about some row.
// Without it, few runs would get as far as a mount.
func (c chooser) nextStep() structs.Command {
	if steps := dueSteps(c.now); len(steps) > 0 {
		return pick(c, steps...)
	}
	return &structs.Reserve{Requests: []structs.Request{c.request()}}
}

func (c chooser) command() structs.Command {
	switch c.number(13) {
	case 11:
		if c.now.Level() > 1 {
			return c.preemption()
		}
	case 0, 1, 2:
		return c.nextStep()
	case 3, 4:
		return &structs.Reserve{Requests: []structs.Request{c.request()}, Early: c.oneIn(3)}
	case 5:
		return pick[structs.Command](c, &structs.Release{Owners: []structs.OwnerID{c.owner()}},
			&structs.RegisterVolumes{Volumes: []structs.VolumeSpec{c.spec()}})
	case 12:
		if c.now.Level() > 1 {
			return c.foreignStep()
		}
	case 10:
		if c.now.Level() > 1 {
			return c.bindingCommand()
		}
	}
	return pick(c, c.everyKind()...)()
}
