package sim

import (
	"fmt"
	"slices"
	"time"

	"github.com/volclaim/volclaim/csimanager/internal/mounter"
	"github.com/volclaim/volclaim/internal/level"
	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
)

// migration is another system that shares one disk with the product, and the host's work of
// moving that system's workloads in and out. Only some histories have one.
type migration struct {
	*operator
	spec *structs.VolumeSpec
	disk *disk
	// rivals has the host's own workloads ask for the disk too. Without them, it may release
	// a foreign workload that still runs.
	rivals bool
	pods   []*pod
	// abandoned are the attachments that the product has dropped without a detach.
	abandoned []*structs.Attachment
	// abandonedOn has each node on which that has ever happened.
	abandonedOn []structs.NodeID
	// forgotten has the mounts of the pods that began to change hands after a restore had forgotten
	// them, and before their node had learnt of it.
	forgotten []*mount
}

// pod is a workload that changes hands.
type pod struct {
	owner   structs.OwnerID
	mount   *mount
	attempt *mounter.Adoption
	// foreign says that the other system has the mount, by the last command that was committed.
	foreign, exited, released bool
}

func (p *pod) String() string { return string(p.owner) }

func (p *pod) runs() bool {
	return !p.exited && !p.mount.dead && slices.Contains(p.mount.machine.table, p.mount)
}

func (g *migration) begin() {
	if !g.oneIn(2) {
		return
	}
	mode := pick(g.world, structs.SingleNodeWriter, structs.SingleNodeMultiWriter, structs.MultiNodeMultiWriter)
	g.spec = &structs.VolumeSpec{ID: "moving", Capabilities: []structs.Capability{{AccessMode: mode, AttachmentMode: structs.FileSystem}}}
	g.disk, g.rivals = g.existingDisk(pick(g.world, g.storage.plugins...), g.spec), !g.oneIn(3)
	g.every(g.about(time.Second), func() bool {
		switch {
		case len(g.pods) > 0:
			g.tend(pick(g.world, g.pods...))
		case !g.calm && g.log.state().Level() >= level.Identity:
			g.arrive(g.machine(pick(g.world, g.nodes...)))
		}
		return !g.calm || g.active()
	})
}

// active rules a backup out: a restore forgets who has a mount, which only an operator can mend.
func (g *migration) active() bool {
	return len(g.abandoned) > 0 || slices.ContainsFunc(g.pods, func(p *pod) bool { return !p.exited || g.log.state().Allocation(p.owner) != nil })
}

// arrive has the pods appear with their reservation, as if they had been running all along.
func (g *migration) arrive(m *machine) {
	if m == nil || !m.identified() || m.agent == nil || m.misconfigured || !g.disk.within(m) || g.log.state().Volume(g.spec.Key()) == nil {
		g.register(*g.spec)
		return
	}
	mode, reserve := g.spec.Capabilities[0].AccessMode, &structs.Reserve{}
	for i := range 1 + g.random.IntN(3) {
		if i == 0 || mode != structs.SingleNodeWriter {
			reserve.Requests = append(reserve.Requests, structs.Request{
				Owner: structs.Owner{ID: structs.OwnerID(fmt.Sprint("pod", i+1))}, Node: m.id, Adopt: true,
				Volumes: []structs.VolumeRequest{{Source: g.spec.ID}},
			})
		}
	}
	if !g.doNow(reserve) {
		return
	}
	if g.log.backup = nil; g.disk.plugin.has(structs.FeatureAttach) {
		g.disk.attachments = append(g.disk.attachments, &attachment{machine: m, mode: mode})
	}
	if m.instance(g.spec.Plugin).stages() {
		m.mount(&mount{disk: g.disk, dir: "/foreign/staging", mode: mode, staging: true})
	}
	for _, r := range reserve.Requests {
		p := &pod{owner: r.Owner.ID, mount: &mount{disk: g.disk, dir: "/foreign/" + string(r.Owner.ID), mode: mode}, foreign: true}
		m.mount(p.mount)
		g.pods = append(g.pods, p)
	}
}

func (g *migration) tend(p *pod) {
	a := p.mount.machine.agent
	switch choice := g.random.IntN(24); {
	case p.exited:
		g.addRival()
	case g.calm || !p.runs() || choice == 0:
		g.exit(p)
	case p.released || a == nil:
	case choice < 10:
		g.adopt(p, a)
	case choice < 15:
		g.say(p, "is to be handed back: error %v", a.core.HandBack(p.owner))
		a.update()
	case choice == 15 && p.attempt != nil:
		p.attempt.Abandon()
	case choice == 16 && !g.rivals && p.foreign:
		g.note("running foreign workload released")
		g.release(p)
	default:
		g.addRival()
	}
}

// adopt does as Node.Adopt does, with the machine's table for its checks.
func (g *migration) adopt(p *pod, a *agent) {
	if a.view == nil {
		return
	}
	claim := find(a.view.Claims, func(c *structs.Claim) bool { return c.Owner == p.owner })
	if claim == nil {
		return
	}
	found, own := mounter.Found{Target: mounter.Path{Given: p.mount.dir, Real: p.mount.dir}}, []string{p.mount.dir}
	for _, r := range a.core.Records() {
		for _, t := range r.Targets {
			if t.Transfer == "" {
				own = append(own, targetDir(t))
			}
		}
	}
	alone := true
	for _, mnt := range a.table {
		if mnt.disk == g.disk && mnt.staging {
			found.Staging = mounter.Path{Given: mnt.dir, Real: mnt.dir}
		} else if mnt.disk == g.disk {
			alone = alone && slices.Contains(own, mnt.dir)
		}
	}
	p.attempt = &mounter.Adoption{Owner: p.owner, Mounts: map[structs.ClaimRef]mounter.Found{claim.Ref(): found}}
	if alone {
		p.attempt.Alone = []structs.Generation{find(a.view.Attachments, func(at *structs.Attachment) bool { return at.Volume == claim.Volume }).Foreign}
	}
	g.say(p, "is to be adopted (alone: %t)", alone)
	a.core.Adopt(p.attempt)
	a.update()
}

// addRival submits a workload for the disk, or has one that runs on it change hands too.
func (g *migration) addRival() {
	rival := find(g.host.workloads, func(w *workload) bool {
		return w.stage == running && !w.request.Exact && len(w.mounts) == 1 && w.mounts[0].disk == g.disk && g.pod(w.id()) == nil
	})
	switch {
	case g.calm || !g.rivals || !g.oneIn(3):
	case rival != nil && g.oneIn(2):
		g.pods, g.log.backup = append(g.pods, &pod{owner: rival.id(), mount: rival.mounts[0]}), nil
		if m := rival.mounts[0].machine; g.log.state().Allocation(rival.id()) == nil && g.log.state().Node(m.id) != nil && g.log.state().Node(m.id).Node().Awaited {
			g.forgotten = append(g.forgotten, slices.DeleteFunc(slices.Clone(m.table), func(mnt *mount) bool { return mnt.disk != g.disk })...)
		}
		rival.halt()
		rival.stage, g.host.workloads = releasing, without(g.host.workloads, rival)
	case len(g.host.workloads) < maxWorkloads:
		r := g.host.newRequest()
		r.Owner.Namespace, r.Volumes = "", []structs.VolumeRequest{{Name: "a", Source: g.spec.ID, Capability: g.spec.Capabilities[0]}}
		r.Node = pick(g.world, "", g.pods[0].mount.machine.id)
		g.host.submit(r)
	}
}

func (g *migration) pod(owner structs.OwnerID) *pod {
	return find(g.pods, func(p *pod) bool { return p.owner == owner })
}

func (g *migration) exit(p *pod) {
	g.say(p, "exits")
	p.exited = true
	g.tidy()
	g.release(p)
}

func (g *migration) release(p *pod) {
	p.released = true
	g.log.propose(g.host, &structs.Release{Owners: []structs.OwnerID{p.owner}}, 0, func(structs.Index, error) {})
}

// committed follows each entry that has succeeded.
func (g *migration) committed(command structs.Command, before *state.Snapshot) {
	if len(g.pods) == 0 {
		return
	}
	switch c := command.(type) {
	case *structs.FinishAdopt:
		if p := g.pod(c.Of.Claims[0].Key.Owner); p.foreign {
			g.note("mount adopted")
			p.foreign = false
		}
	case *structs.HandBack:
		g.note("mount handed back")
		// The release may have come before the workload was a pod.
		p := g.pod(c.Of.Claims[0].Key.Owner)
		p.foreign, p.released = true, p.released || before.Allocation(p.owner).Releasing
	case *structs.Release:
		for _, p := range g.pods {
			p.released = p.released || slices.Contains(c.Owners, p.owner)
		}
	}
	for _, p := range g.pods {
		// A release frees the slot, so the host must keep rivals away or see that the pod is gone.
		p.exited = p.exited || p.foreign && p.released && g.rivals
	}
	for a := range before.AttachmentsOfVolume(g.spec.Key()) {
		if now := g.log.state().Attachment(a.Key()); a.Foreign != 0 && (now == nil || now.Generation != a.Generation) {
			g.abandoned, g.abandonedOn = append(g.abandoned, a), including(g.abandonedOn, a.Node)
		}
	}
	g.tidy()
}

// gaveUp reports whether the product can't count the disk against an attach limit any more.
func (g *migration) gaveUp(d *disk) bool { return d == g.disk && len(g.abandoned) > 0 }

// attached follows each attach. One that was under way when the product gave the attachment up may
// land after the other system's detach. An operator then detaches that stray, as an audit advises.
func (g *migration) attached(d *disk, node structs.NodeID) {
	if d != g.disk || !slices.Contains(g.abandonedOn, node) {
		return
	}
	if g.log.state().Attachment(structs.AttachmentKey{Volume: g.spec.Key(), Node: node}) == nil {
		g.note("attach lands on an abandoned disk")
		g.abandoned = append(g.abandoned, &structs.Attachment{Node: node})
		g.tidy()
	}
}

// tidy has the other system undo what it has, once its pods are gone.
func (g *migration) tidy() {
	for _, p := range g.pods {
		if p.exited && p.foreign {
			p.mount.machine.unmount(p.mount)
		}
	}
	g.abandoned = slices.DeleteFunc(g.abandoned, func(a *structs.Attachment) bool {
		if slices.ContainsFunc(g.pods, func(p *pod) bool { return p.runs() && p.mount.machine.id == a.Node }) {
			return false
		}
		for _, mnt := range slices.Clone(g.disk.mounts) {
			if mnt.machine.id == a.Node {
				mnt.machine.unmount(mnt)
			}
		}
		g.disk.attachments = slices.DeleteFunc(g.disk.attachments, func(at *attachment) bool { return at.machine.id == a.Node })
		return true
	})
}

// disown stands for an operator too, who removes a dead or forgotten mount that the node leaves in doubt.
func (g *migration) disown(m *machine, dir string) {
	if mnt := m.mountAt(dir); mnt != nil && mnt.dead {
		g.note("dead mount left in doubt")
		m.unmount(mnt)
	} else if slices.Contains(g.forgotten, mnt) {
		m.unmount(mnt)
	}
	delete(m.dirs, dir)
}

// judgeCut fails a call that takes a mount, or the staging under it, from a running pod. The
// product may do that only to a pod that it has adopted, and only by a fence's detach.
func (g *migration) judgeCut(call fmt.Stringer, mnt *mount, fenced bool) {
	for _, p := range g.pods {
		hit := p.mount == mnt || mnt.staging && mnt.disk == g.disk && mnt.machine == p.mount.machine
		if hit && p.runs() && (p.foreign || !fenced) {
			g.fail(checkForeign, "%v came while %v runs on %s (foreign: %t)", call, p, p.mount.dir, p.foreign)
		}
	}
}

func (g *migration) stop(m *machine, owner structs.OwnerID, why mounter.Reason) {
	switch p := g.pod(owner); {
	case p == nil || p.exited || p.mount.machine != m:
	case p.foreign && p.runs() && why != mounter.Lost:
		g.fail(checkForeign, "%v stops %v as %s, and it is the other system's", m, p, why)
	default:
		g.exit(p)
	}
}
