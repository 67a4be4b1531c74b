package spec

import (
	"slices"

	"github.com/volclaim/volclaim/structs"
	"github.com/volclaim/volclaim/structs/spec/internal/syntax"
)

// kubeWorkload is a Kubernetes workload of any kind.
type kubeWorkload struct {
	count, firstOrdinal int
	volumes             []podVolume
	// podLabels are those by which a StatefulSet selects its pods.
	podLabels map[string]string
	// publish is what the pod adds to each mount.
	publish structs.PublishOptions
	// controller is the workload that made this one, in the output of kubectl.
	controller jobKey
	// deployment is the Deployment that made the pod's ReplicaSet.
	deployment jobKey
	// idle says why the workload runs no pod, or is "".
	idle string
	// surges says that an update needs a new pod beside the old one.
	surges bool
}

// podVolume is a volume of a pod that needs a claim.
type podVolume struct {
	name string
	// One of claimName, template and inline is set.
	claimName structs.VolumeID
	template  *volumeClaim
	inline    *structs.VolumeSpec
	ephemeral bool
	readOnly  bool
	// attachment is empty if no container uses the volume.
	attachment structs.AttachmentMode
}

// controllerKeys are the keys of all workloads' specs that may be left unread.
const controllerKeys = "selector strategy updateStrategy minReadySeconds revisionHistoryLimit paused progressDeadlineSeconds " +
	"rollbackTo templateGeneration serviceName podManagementPolicy persistentVolumeClaimRetentionPolicy " +
	"completions completionMode activeDeadlineSeconds backoffLimit backoffLimitPerIndex maxFailedIndexes manualSelector " +
	"ttlSecondsAfterFinished suspend podFailurePolicy successPolicy podReplacementPolicy managedBy " +
	"schedule timeZone startingDeadlineSeconds concurrencyPolicy successfulJobsHistoryLimit failedJobsHistoryLimit"

func (l *loader) readKubeWorkload(object syntax.Value, kind string) {
	keys := func(read string) syntax.Keys { return syntax.Keys{Read: read, Skipped: controllerKeys} }
	workload, pod := kubeWorkload{count: 1}, object
	var spec syntax.Value
	var templates []syntax.Value
	switch kind {
	case "Pod":
	case "DaemonSet":
		spec = specOf(object, keys("template"))
	case "Job", "CronJob":
		job := object
		if kind == "CronJob" {
			job = specOf(object, keys("jobTemplate")).Get("jobTemplate")
		}
		spec = specOf(job, keys("template parallelism"))
		workload.count = readJobCount(spec, job.Get("status"))
	case "StatefulSet":
		spec = specOf(object, keys("template replicas volumeClaimTemplates ordinals"))
		workload.count, templates = spec.Get("replicas").Count(1), spec.Get("volumeClaimTemplates").Items()
		workload.podLabels = spec.Get("selector").StringMap("matchLabels")
		workload.firstOrdinal = spec.Get("ordinals").Check(syntax.Keys{Read: "start"}).Get("start").Count(0)
	default:
		spec = specOf(object, keys("template replicas"))
		workload.count = spec.Get("replicas").Count(1)
	}
	if kind != "Pod" {
		pod = spec.Get("template")
	}
	meta := readNamedMeta(object, kind)
	workload.volumes, workload.controller = readPodVolumes(pod, templates), readController(meta, kind)
	meta.Try(func() { workload.deployment = deploymentOf(meta, workload.controller) })
	if workload.idle = whyWorkloadIsIdle(object, pod, kind); workload.idle == "" && len(workload.volumes) > 0 {
		warnOfPod(pod.Get("spec"), workload.volumes)
		warnOfRetention(spec)
		warnOfSchedule(object)
		object.Try(func() { workload.surges = startsBeforeItStops(spec) })
		if workload.publish = readPublishOptions(pod.Get("spec")); kind == "Pod" {
			workload.publish.Pod.UID = meta.Get("uid").Text()
		}
	}

	key := jobKey{meta.namespace, kind, meta.name}
	if l.kube.workloads.add(l, l.at(object), kind+" "+syntax.Quote(key.name), key, workload) {
		l.kube.insertAt[key] = len(l.bundle.Workloads)
	}
}

// readController returns the workload that owns this one. It accepts only the pairs
// of kinds that Kubernetes makes, so two objects can't own, and so hide, each other.
func readController(meta objectMeta, kind string) jobKey {
	for _, ref := range meta.Get("ownerReferences").Items() {
		owner := ref.Get("kind").Text()
		if kind == "Pod" && owner != "Pod" || kind == "ReplicaSet" && owner == "Deployment" || kind == "Job" && owner == "CronJob" {
			return jobKey{meta.namespace, owner, ref.Get("name").Text()}
		}
	}
	return jobKey{}
}

// readPodVolumes reads a pod or a pod template, beside a StatefulSet's claim templates.
func readPodVolumes(pod syntax.Value, templates []syntax.Value) []podVolume {
	spec := specOf(pod, syntax.Keys{Read: "volumes containers initContainers", Partial: true})
	if !spec.Present() {
		spec.Warnf("the pod's spec is missing, so it claims no volume")
	}
	warnOfPlacement(spec)
	warnOfHostPaths(spec)
	var volumes []podVolume
	names, fromTemplate := syntax.Names{}, map[string]bool{}
	for _, template := range templates {
		volume := podVolume{template: new(readVolumeClaim(template)), name: readNamedMeta(template, "claim template").name}
		names.Add(template, "volume ", volume.name)
		volumes, fromTemplate[volume.name] = append(volumes, volume), true
	}
	for _, v := range spec.Get("volumes").Items() {
		v.Check(syntax.Keys{Read: "name persistentVolumeClaim ephemeral", Partial: true})
		if name := v.Get("name").Text(); !fromTemplate[name] {
			names.Add(v, "volume ", name)
			if volume, ok := readPodVolume(v, name); ok {
				volumes = append(volumes, volume)
			}
		}
	}
	uses := readVolumeUses(spec, names)
	for i := range volumes {
		use := uses[volumes[i].name]
		if volumes[i].inline != nil && use.attachment == structs.BlockDevice {
			spec.Failf("volume %s is under volumeDevices, but an inline csi volume is a file system", syntax.Quote(volumes[i].name))
		}
		volumes[i].attachment = use.attachment
		volumes[i].readOnly = volumes[i].readOnly || use.attachment != "" && !use.writes
	}
	return volumes
}

// readPodVolume reports whether the volume needs a claim.
func readPodVolume(v syntax.Value, name string) (podVolume, bool) {
	volume := podVolume{name: name}
	switch {
	case v.Has("persistentVolumeClaim"):
		ref := v.Get("persistentVolumeClaim").Check(syntax.Keys{Read: "claimName readOnly"})
		volume.claimName, volume.readOnly = structs.VolumeID(ref.Get("claimName").Text()), ref.Get("readOnly").Bool()
		if volume.claimName == "" {
			ref.Failf("volume %s needs a claimName under persistentVolumeClaim", syntax.Quote(name))
		}
	case v.Has("ephemeral"):
		ephemeral := v.Get("ephemeral").Check(syntax.Keys{Read: "volumeClaimTemplate readOnly"})
		volume.template, volume.ephemeral = new(readVolumeClaim(ephemeral.Get("volumeClaimTemplate"))), true
		volume.readOnly = ephemeral.Get("readOnly").Bool()
	case v.Has("csi"):
		volume.inline = readInlineVolume(v.Get("csi"))
		volume.readOnly = volume.inline.ReadOnly
	default:
		warnOfInlineSource(v, name)
		return volume, false
	}
	if name == "" {
		v.Failf("the volume needs a name")
	}
	return volume, true
}

// volumeUse is what all the containers of a pod do with one volume.
type volumeUse struct {
	attachment structs.AttachmentMode
	writes     bool
}

func containersOf(spec syntax.Value) []syntax.Value {
	return slices.Concat(spec.Get("initContainers").Items(), spec.Get("containers").Items(), spec.Get("ephemeralContainers").Items())
}

func readVolumeUses(spec syntax.Value, declared syntax.Names) map[string]volumeUse {
	uses := map[string]volumeUse{}
	addUse := func(v syntax.Value, attachment structs.AttachmentMode) {
		name := v.Check(syntax.Keys{Read: "name readOnly", Partial: true}).Get("name").Text()
		use := uses[name]
		if _, ok := declared[name]; !ok {
			v.Warnf("the pod has no volume %s to mount", syntax.Quote(name))
		} else if use.attachment != "" && use.attachment != attachment {
			v.Failf("volume %s is under both volumeMounts and volumeDevices", syntax.Quote(name))
		}
		uses[name] = volumeUse{attachment, !v.Get("readOnly").Bool() || use.writes}
	}
	for _, container := range containersOf(spec) {
		container.Check(syntax.Keys{Read: "volumeMounts volumeDevices", Partial: true})
		for _, mount := range container.Get("volumeMounts").Items() {
			addUse(mount, structs.FileSystem)
		}
		for _, device := range container.Get("volumeDevices").Items() {
			addUse(device, structs.BlockDevice)
		}
	}
	return uses
}
