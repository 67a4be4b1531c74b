package csimanager

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/volclaim/volclaim/csimanager/internal/control"
	"github.com/volclaim/volclaim/csimanager/internal/csiconn"
	"github.com/volclaim/volclaim/csimanager/internal/mounter"
	"github.com/volclaim/volclaim/internal/private"
	"github.com/volclaim/volclaim/structs"
)

// reportsPerCommand is within the limit on a list.
const reportsPerCommand = 500

func (n *Node) watchHealth() {
	ticker := time.NewTicker(n.cfg.HealthInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			n.readHealth()
		case <-n.ctx.Done():
			return
		}
	}
}

// readHealth reads each plugin's storage and each volume once, and reports what has changed.
func (n *Node) readHealth() {
	n.mu.Lock()
	view, mayReport := n.view, n.core.ReportsHealth()
	n.mu.Unlock()
	if view == nil || view.Node == nil {
		return
	}
	n.forgetReadings(view)
	stored := symptomsIn(slices.Values(view.Conditions))
	reports := make([]structs.HealthReport, 0, len(view.Node.Plugins)+len(view.Attachments))
	for _, plugin := range view.Node.Plugins {
		reports = append(reports, structs.HealthReport{Plugin: plugin.ID})
	}
	for _, a := range view.Attachments {
		reports = append(reports, structs.HealthReport{Volume: a.Volume, Generation: a.Generation})
	}
	var readings errgroup.Group
	readings.SetLimit(maxReadings)
	for i := range reports {
		readings.Go(func() error {
			r := &reports[i]
			if before := stored[healthSubject{r.Volume, r.Plugin}]; r.Plugin != "" {
				r.Symptoms = n.readStorage(r.Plugin, before, view)
			} else {
				r.Symptoms = n.readVolume(r.Volume, before)
			}
			return nil
		})
	}
	_ = readings.Wait() // None returns an error.
	reports = slices.DeleteFunc(reports, func(r structs.HealthReport) bool {
		return !mayReport || slices.Equal(control.KindsOf(r.Symptoms), control.KindsOf(stored[healthSubject{r.Volume, r.Plugin}]))
	})
	for part := range slices.Chunk(reports, reportsPerCommand) {
		_, err := n.propose(n.ctx, &structs.ReportHealth{Node: n.id, Reports: part})
		n.noteHealthFailure("report", err)
	}
}

func (n *Node) noteHealthFailure(about any, err error) {
	if err != nil && !errors.Is(err, errGaveWay) && n.ctx.Err() == nil {
		n.healthFailure.warn(n.cfg.Logger, "the node can't read or report health", "node", n.id, "about", about, "error", err)
	}
}

// A reading that fails says nothing, so each of the following then returns what was known before.

func (n *Node) readStorage(id structs.PluginID, before []structs.Symptom, view *structs.NodeView) []structs.Symptom {
	p, err := n.cfg.Plugins.lookup(id)
	if err != nil || !p.last.Load().report.Healthy {
		return before
	}
	if !p.last.Load().info.StorageHealth {
		return nil
	}
	ctx, cancel := context.WithTimeout(n.ctx, n.cfg.ProbeTimeout)
	defer cancel()
	reply, err := p.conn.Node().NodeGetStorageHealth(ctx, &csi.NodeGetStorageHealthRequest{})
	if err != nil {
		n.noteHealthFailure(id, err)
		return before
	}
	served := slices.DeleteFunc(slices.Clone(view.Attachments), func(a *structs.Attachment) bool { return a.Plugin != id })
	return n.scrubbed(control.StorageSymptoms(reply), before, served...)
}

func (n *Node) readVolume(key structs.VolumeKey, before []structs.Symptom) []structs.Symptom {
	isFullness := func(s structs.Symptom) bool {
		return s.Kind == structs.ConditionNearlyFull || s.Kind == structs.ConditionNearlyOutOfInodes
	}
	health := slices.DeleteFunc(slices.Clone(before), isFullness)
	fullness := slices.DeleteFunc(slices.Clone(before), func(s structs.Symptom) bool { return !isFullness(s) })
	var failure error
	err := n.withSample(n.ctx, key, func(ctx context.Context, sample mounter.Sample) {
		found, asked, err := n.askHealth(ctx, sample)
		if failure = err; asked && err == nil {
			health = n.scrubbed(found, before, sample.Attachment)
		}
		if sample.Standing < mounter.ReadOnly {
			return
		}
		got := n.takeReading(ctx, sample)
		n.keepReading(sample, got)
		if failure = errors.Join(err, got.err); got.err != nil {
			return
		}
		if fullness = nil; sample.Standing == mounter.Writable && !sample.Disk.Block {
			fullness = got.space.fullness(n.cfg.NearlyFullPercent, before)
		}
		if !asked {
			health = n.scrubbed(got.symptoms, before, sample.Attachment)
		}
	})
	if err == nil {
		n.noteHealthFailure(key, failure)
	}
	return append(health, fullness...)
}

// withSample calls read with the disk locked, and a context that ends if an unmount has to wait.
func (n *Node) withSample(ctx context.Context, key structs.VolumeKey, read func(context.Context, mounter.Sample)) error {
	ctx, cancel := n.bound(ctx, n.cfg.ProbeTimeout)
	defer cancel()
	first, err := n.sample(key)
	if err != nil {
		return err
	}
	ctx, unlock, err := n.disks.lockToRead(ctx, pluginDisk{first.Disk.Plugin, first.Disk.ExternalID})
	if err != nil {
		return err
	}
	defer unlock()
	// The call that held the lock may have been the unpublish.
	sample, err := n.sample(key)
	if err != nil || sample.Disk.Generation != first.Disk.Generation {
		return n.notMounted(key)
	}
	read(ctx, sample)
	return nil
}

func (n *Node) sample(key structs.VolumeKey) (mounter.Sample, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	sample, ok := n.core.Sample(key)
	switch {
	case n.ctx.Err() != nil:
		return sample, n.closedError()
	case !ok:
		return sample, n.notMounted(key)
	}
	return sample, nil
}

func (n *Node) notMounted(key structs.VolumeKey) error {
	return structs.Errorf(structs.ErrNotFound, "volume %s has no working mount on node %q", key, n.id)
}

// askHealth reports with asked whether the plugin has NodeGetVolumeHealth.
func (n *Node) askHealth(ctx context.Context, sample mounter.Sample) (found []structs.Symptom, asked bool, err error) {
	if p, err := n.cfg.Plugins.lookup(sample.Disk.Plugin); err != nil || !p.last.Load().info.VolumeHealth {
		return nil, false, nil
	}
	c, err := n.prepareCall(sample.Disk, sample.Target)
	if err != nil {
		return nil, true, err
	}
	reply, err := c.client.NodeGetVolumeHealth(ctx, &csi.NodeGetVolumeHealthRequest{
		VolumeId: c.volume, VolumePublishPath: c.target, StagingTargetPath: c.staging,
	})
	switch {
	case status.Code(err) != codes.NotFound:
		return control.VolumeSymptoms(reply.GetVolumeHealth()), true, n.scrubbedError(ctx, err, sample.Attachment)
	case sample.Standing == mounter.Attempted:
		return nil, true, nil // The volume has never been on the node.
	}
	return []structs.Symptom{{Kind: structs.ConditionMissing, Message: err.Error()}}, true, nil
}

// scrubbed makes the plugin's messages safe to store. A condition that is stored keeps its
// message, so only a new one costs a look at the secrets.
func (n *Node) scrubbed(found, before []structs.Symptom, attachments ...*structs.Attachment) []structs.Symptom {
	for i, s := range found {
		if found[i].Message = ""; !hasKind(before, s.Kind) {
			s.Message = n.scrub(s.Message, attachments)
			found[i] = structs.Internal(private.Access{}).PrintableSymptom(s)
		}
	}
	return found
}

func (n *Node) scrubbedError(ctx context.Context, err error, a *structs.Attachment) error {
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return fmt.Errorf("no answer: %w", context.Cause(ctx))
	}
	return errors.New(csiconn.Shorten(n.scrub(err.Error(), []*structs.Attachment{a})))
}

// scrub hides all that the plugin was given to mount the volumes. A question about health
// carries none of it, but the answer may quote the mount that failed.
func (n *Node) scrub(message string, attachments []*structs.Attachment) string {
	ctx, cancel := context.WithTimeout(n.ctx, readingGrace)
	defer cancel()
	var secrets []string
	var flags []structs.Secret
	for _, a := range attachments {
		flags = append(flags, a.Mount.Flags...)
		for _, use := range []structs.SecretUse{structs.SecretForStage, structs.SecretForPublish} {
			given, err := n.cfg.Plugins.secrets(ctx, a.Secrets, use)
			if err != nil {
				return "the plugin's message is left out, since the secrets that it may quote can't be resolved"
			}
			secrets = slices.AppendSeq(secrets, maps.Values(given))
		}
	}
	return csiconn.Scrub(message, secrets, flags)
}
