package csimanager

import (
	"context"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/volclaim/volclaim/csimanager/internal/control"
	"github.com/volclaim/volclaim/internal/level"
	"github.com/volclaim/volclaim/internal/private"
	"github.com/volclaim/volclaim/internal/retry"
	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
)

const (
	// healthSpacing is the pause before each of a plugin's calls about one volume. Clouds allow
	// an account some tens of calls a second, and attaches need them more.
	healthSpacing = 100 * time.Millisecond
	// checksBesideList is how many volumes a round asks about although the list calls them
	// healthy. A list may leave those out, so it can't show that one is missing.
	checksBesideList = 20
	healthTimeout    = 30 * time.Second
	// maxHealthPages ends a list whose pages go round in a circle.
	maxHealthPages = 2000
)

// watchHealth starts a round for each plugin at each interval, unless its last is still under way.
func (c *Controller) watchHealth(ctx context.Context) {
	var rounds sync.WaitGroup
	defer rounds.Wait()
	ticker := time.NewTicker(c.cfg.HealthInterval)
	defer ticker.Stop()
	pollers := map[structs.PluginID]*healthPoller{}
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		s, known := c.cfg.Store.Snapshot(), pollers
		if s.Level() < level.Health {
			continue
		}
		pollers = map[structs.PluginID]*healthPoller{}
		for plugin := range s.Plugins() {
			p := known[plugin.ID]
			if p == nil {
				p = &healthPoller{cfg: &c.cfg, plugin: plugin.ID, found: map[structs.Generation]bool{}}
			}
			if pollers[plugin.ID] = p; plugin.HealthyControllers > 0 && p.running.TryLock() {
				rounds.Go(func() {
					defer p.running.Unlock()
					p.runRound(ctx)
				})
			}
		}
	}
}

// healthPoller asks one plugin's controllers about its volumes. A round first asks about the
// suspects, whose conditions may have to change, and then about the next of all volumes for as
// long as the interval lasts. So the rate is the same however many volumes there are.
type healthPoller struct {
	cfg     *ControllerConfig
	plugin  structs.PluginID
	running sync.Mutex
	failure hourlyWarning

	// queue holds the volumes that have yet to get their turn.
	queue []structs.VolumeKey
	// found holds the registered volumes that the plugin has shown that it knows. Some drivers
	// answer NOT_FOUND for each volume that they didn't create, and serve it all the same.
	found map[structs.Generation]bool
	// failures moves the calls on to another controller.
	failures int
	// controllers are this round's. They are listed under their own nodes if the plugin is
	// node-local, and otherwise all under "".
	controllers map[structs.NodeID][]*structs.Node
	nodeLocal   bool
}

func (p *healthPoller) runRound(ctx context.Context) {
	start, s := time.Now(), p.cfg.Store.Snapshot()
	features, stored := s.Plugin(p.plugin).Features, symptomsIn(s.ConditionsSeenBy(""))
	maps.DeleteFunc(stored, func(of healthSubject, _ []structs.Symptom) bool { return s.Volume(of.volume).Spec.Plugin != p.plugin })
	if features&(structs.FeatureHealth|structs.FeatureGetVolume) == 0 && len(stored) == 0 {
		return
	}
	p.findControllers(s)
	sick, listed := p.listAll(ctx)
	suspects := p.suspects(s, stored, sick)
	// Not all may get their turn, and the same ones must not be left out each time.
	rand.Shuffle(len(suspects), func(i, j int) { suspects[i], suspects[j] = suspects[j], suspects[i] })
	p.checkUntil(ctx, suspects, time.Now().Add(p.cfg.HealthInterval/2))

	if len(p.queue) == 0 {
		p.refill(s)
	}
	next := p.queue
	if listed {
		next = next[:min(len(next), checksBesideList)]
	}
	// The round should end before the next is due, or that one is left out.
	p.queue = p.queue[p.checkUntil(ctx, next, start.Add(p.cfg.HealthInterval*9/10)):]
}

func (p *healthPoller) findControllers(s *state.Snapshot) {
	p.nodeLocal, p.controllers = s.Plugin(p.plugin).Features.Has(structs.FeatureNodeLocal), map[structs.NodeID][]*structs.Node{}
	var unable []*structs.Node
	for facts := range s.Nodes() {
		switch node := facts.Node(); {
		case !control.Controls(node, p.plugin):
		case p.opOf(node) == "":
			unable = append(unable, node)
		default:
			p.controllers[p.home(node.ID)] = append(p.controllers[p.home(node.ID)], node)
		}
	}
	// One that can't tell is used only where no other runs, and then ends the conditions.
	for _, node := range unable {
		if home := p.home(node.ID); p.controllers[home] == nil {
			p.controllers[home] = []*structs.Node{node}
		}
	}
}

func (p *healthPoller) home(node structs.NodeID) structs.NodeID {
	if p.nodeLocal {
		return node
	}
	return ""
}

// controllerOf returns nil if none runs.
func (p *healthPoller) controllerOf(home structs.NodeID) *structs.Node {
	if nodes := p.controllers[home]; len(nodes) > 0 {
		return nodes[p.failures%len(nodes)]
	}
	return nil
}

// opOf returns the call by which a controller tells of one volume, or "".
func (p *healthPoller) opOf(controller *structs.Node) control.Op {
	switch features := controller.Plugin(p.plugin).Features; {
	case features.Has(structs.FeatureHealth):
		return control.OpHealth
	case features.Has(structs.FeatureGetVolume):
		return control.OpGet
	}
	return ""
}

// sickDisks holds the kinds of condition of each disk that a list names.
type sickDisks map[structs.ExternalID][]structs.ConditionKind

// listAll returns the lists that could be had, by home, and whether those are all.
func (p *healthPoller) listAll(ctx context.Context) (sick map[structs.NodeID]sickDisks, complete bool) {
	sick = map[structs.NodeID]sickDisks{}
	var mu sync.Mutex
	var lists errgroup.Group
	lists.SetLimit(maxReadings)
	for home := range p.controllers {
		if via := p.controllerOf(home); via.Plugin(p.plugin).Features.Has(structs.FeatureListHealth) {
			lists.Go(func() error {
				if disks := p.list(ctx, via.ID); disks != nil {
					mu.Lock()
					defer mu.Unlock()
					sick[home] = disks
				}
				return nil
			})
		}
	}
	_ = lists.Wait() // None returns an error.
	return sick, len(sick) == len(p.controllers)
}

// list returns nil if a page fails. The next round begins at the first, as CSI asks for ABORTED.
func (p *healthPoller) list(ctx context.Context, via structs.NodeID) sickDisks {
	sick, token := sickDisks{}, ""
	for range maxHealthPages {
		reply := p.call(ctx, via, &control.Call{Op: control.OpListHealth, PageToken: token})
		if reply.Outcome != control.Done {
			return nil
		}
		for _, disk := range reply.Sick {
			sick[disk.ExternalID] = disk.Kinds
		}
		if token = reply.PageToken; token == "" {
			return sick
		}
	}
	return nil
}

// suspects returns the volumes on which a list and the state disagree, and without a list
// those that have conditions. A list changes nothing by itself: its pages may miss a volume.
func (p *healthPoller) suspects(s *state.Snapshot, stored storedSymptoms, sick map[structs.NodeID]sickDisks) (suspects []structs.VolumeKey) {
	listedFor := func(v *structs.Volume) []structs.ConditionKind {
		return sick[p.home(v.Status.Node)][v.Status.ExternalID]
	}
	for of, symptoms := range stored {
		if !slices.Equal(listedFor(s.Volume(of.volume)), control.KindsOf(symptoms)) {
			suspects = append(suspects, of.volume)
		}
	}
	if !slices.ContainsFunc(slices.Collect(maps.Values(sick)), func(disks sickDisks) bool { return len(disks) > 0 }) {
		return suspects
	}
	for v := range s.VolumesOfPlugin(p.plugin) {
		if len(listedFor(v)) > 0 && stored[healthSubject{volume: v.Key()}] == nil {
			suspects = append(suspects, v.Key())
		}
	}
	return suspects
}

func (p *healthPoller) refill(s *state.Snapshot) {
	found := map[structs.Generation]bool{}
	for v := range s.VolumesOfPlugin(p.plugin) {
		if p.queue = append(p.queue, v.Key()); p.found[v.Status.Generation] {
			found[v.Status.Generation] = true
		}
	}
	p.found = found
}

// checkUntil checks at least one volume, and returns how many.
func (p *healthPoller) checkUntil(ctx context.Context, volumes []structs.VolumeKey, end time.Time) (checked int) {
	for checked < len(volumes) && ctx.Err() == nil && (checked == 0 || time.Now().Before(end)) {
		p.check(ctx, volumes[checked])
		checked++
	}
	return checked
}

func (p *healthPoller) check(ctx context.Context, key structs.VolumeKey) {
	s := p.cfg.Store.Snapshot()
	v := s.Volume(key)
	if v == nil || v.Spec.Plugin != p.plugin || v.Status.State != structs.VolumeReady || v.Spec.Inline || v.Status.SameAs != nil {
		return
	}
	var stored []structs.Symptom
	for c := range s.Conditions(key) {
		if c.Node != "" {
			break
		}
		stored = append(stored, structs.Symptom{Kind: c.Kind})
	}
	symptoms, known := p.ask(ctx, v, hasKind(stored, structs.ConditionMissing))
	if !known || slices.Equal(control.KindsOf(symptoms), control.KindsOf(stored)) {
		return
	}
	report := structs.HealthReport{Volume: key, Generation: v.Status.Generation, Symptoms: symptoms}
	if _, err := p.cfg.Proposer.Propose(ctx, &structs.ReportHealth{Reports: []structs.HealthReport{report}}); err != nil && ctx.Err() == nil {
		p.failure.warn(p.cfg.Logger, "a volume's health can't be stored", "volume", key, "error", err)
	}
}

func (p *healthPoller) ask(ctx context.Context, v *structs.Volume, wasMissing bool) (symptoms []structs.Symptom, known bool) {
	via := p.controllerOf(p.home(v.Status.Node))
	if via == nil || p.opOf(via) == "" {
		return nil, via != nil
	}
	retry.Sleep(ctx, healthSpacing)
	// The gate takes the secrets and the mount flags out of the plugin's answer.
	reply := p.call(ctx, via.ID, &control.Call{Op: p.opOf(via), ExternalID: v.Status.ExternalID, Secrets: v.Spec.Secrets, Mount: v.Spec.Mount})
	created := v.Status.CreateName != ""
	switch reply.Outcome {
	case control.Done:
		if !created {
			p.found[v.Status.Generation] = true
		}
		return reply.Symptoms, true
	case control.NotFound:
		// A delete may have come between.
		now := p.cfg.Store.Snapshot().Volume(v.Key())
		known = now != nil && now.Status.State == structs.VolumeReady && (created || wasMissing || p.found[v.Status.Generation])
		return []structs.Symptom{structs.Internal(private.Access{}).PrintableSymptom(structs.Symptom{Kind: structs.ConditionMissing, Message: reply.Message})}, known
	default:
		p.failures++
		return nil, false
	}
}

func (p *healthPoller) call(ctx context.Context, via structs.NodeID, call *control.Call) control.Reply {
	call.Plugin, call.Deadline = p.plugin, structs.TimestampOf(time.Now().Add(healthTimeout))
	reply := callGate(ctx, p.cfg.Gates, via, call)
	if reply.Outcome != control.Done && reply.Outcome != control.NotFound && ctx.Err() == nil {
		p.failure.warn(p.cfg.Logger, "a controller doesn't tell of its volumes' health",
			"call", call.Op, "plugin", p.plugin, "via", via, "volume", call.ExternalID, "error", reply.Message)
	}
	return reply
}
