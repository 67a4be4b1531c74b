package spec

import (
	"cmp"
	"math"
	"strconv"

	"github.com/volclaim/volclaim/structs"
	"github.com/volclaim/volclaim/structs/spec/internal/syntax"
)

// This file reads what the kubelet adds to a pod's mounts: its identity, its group, and
// inline volumes.

// readPublishOptions reads the spec of a pod that has claims.
func readPublishOptions(pod syntax.Value) (options structs.PublishOptions) {
	pod.Check(syntax.Keys{Read: "securityContext serviceAccountName serviceAccount", Partial: true})
	if account := cmp.Or(pod.Get("serviceAccountName").Text(), pod.Get("serviceAccount").Text()); account != "default" {
		options.Pod.ServiceAccount = account
	}
	security := pod.Get("securityContext").Check(syntax.Keys{Read: "fsGroup fsGroupChangePolicy", Partial: true})
	onRootMismatch := syntax.Word(security.Get("fsGroupChangePolicy"), "Always", "OnRootMismatch") == "OnRootMismatch"
	if group := security.Get("fsGroup"); group.Present() {
		gid := group.Count(0)
		if gid == math.MaxInt32 && group.Text() != strconv.Itoa(gid) {
			group.Failf("fsGroup is above the limit of %d", gid)
		}
		options.FSGroup = &structs.FSGroup{GID: uint32(gid), OnRootMismatch: onRootMismatch}
	}
	for _, container := range containersOf(pod) {
		if at, ok := container.Get("securityContext").Find("fsGroup"); ok {
			at.Warnf("fsGroup is skipped: it belongs in the pod's securityContext, not in a container's")
		}
	}
	return options
}

// readInlineVolume reads a pod's csi volume. Its Secret lacks a namespace, which is always the pod's.
func readInlineVolume(v syntax.Value) *structs.VolumeSpec {
	v.Check(syntax.Keys{Read: "driver fsType readOnly volumeAttributes nodePublishSecretRef"})
	spec := &structs.VolumeSpec{
		Inline: true, Plugin: structs.PluginID(v.Get("driver").Text()), Context: v.StringMap("volumeAttributes"),
		Capabilities: []structs.Capability{{AccessMode: structs.SingleNodeWriter, AttachmentMode: structs.FileSystem}},
		ReadOnly:     v.Get("readOnly").Bool(), Mount: structs.MountOptions{FSType: v.Get("fsType").Text()},
	}
	if spec.Plugin == "" {
		v.Failf("csi needs a driver")
	}
	if name := v.Get("nodePublishSecretRef").Check(syntax.Keys{Read: "name"}).Get("name").Text(); name != "" {
		setSecretRef(&spec.Secrets, structs.SecretForPublish, structs.SecretRef{Name: name})
	}
	return spec
}

// inlineVolume returns the pattern of the replicas' inline volumes, unless the state is too old for them.
func (b *binder) inlineVolume(w *Workload, v podVolume, name replicaName) (workloadVolume, bool) {
	if !b.hasLevel(driverLevel) {
		b.warnf(w.Position, "volume %s is skipped: an inline csi volume needs level %d", syntax.Quote(v.name), driverLevel)
		return workloadVolume{}, false
	}
	template := *v.inline
	if ref, ok := template.Secrets.Refs[structs.SecretForPublish]; ok {
		template.Secrets = structs.Secrets{}
		setSecretRef(&template.Secrets, structs.SecretForPublish, structs.SecretRef{Namespace: w.Namespace, Name: ref.Name})
	}
	if w.Count > 0 || w.PerNode {
		first := template
		first.Namespace, first.ID = w.Namespace, name.of(0)
		b.templates = append(b.templates, declaration[structs.VolumeSpec]{w.Position, first})
		b.warnOfLifecycle(w.Position, template.Plugin, structs.LifecycleInline)
	}
	request := structs.VolumeRequest{Name: structs.ClaimName(v.name), Template: &template, Ephemeral: true}
	if v.readOnly {
		request.Intent = structs.IntentRead
	}
	return workloadVolume{name: &name, request: request}, true
}

// describePods gives a workload the options of its claims. It leaves out what the node would
// assume anyway, so that most claims have none.
func (b *binder) describePods(w *Workload, key jobKey, workload *kubeWorkload) {
	if !b.hasLevel(driverLevel) {
		if workload.publish.FSGroup != nil && len(w.volumes) > 0 {
			b.warnf(w.Position, "fsGroup is skipped: it needs level %d", driverLevel)
		}
		return
	}
	w.publish = workload.publish
	if key.kind == "Pod" {
		w.publish.Pod.Name = key.name
	} else if workload.firstOrdinal > 0 {
		w.podName = &replicaName{prefix: key.name + "-", first: workload.firstOrdinal}
	}
}

// addPublishOptions completes the requests of one replica.
func (w *Workload) addPublishOptions(requests []structs.VolumeRequest, index int) {
	if w.publish.FSGroup == nil && w.publish.Pod == (structs.Pod{}) && w.podName == nil {
		return
	}
	for i := range requests {
		options := w.publish
		if w.podName != nil {
			options.Pod.Name = string(w.podName.of(index))
		}
		if requests[i].Capability.AttachmentMode == structs.BlockDevice {
			options.FSGroup = nil
		}
		requests[i].Publish = &options
	}
}
