package spec

import (
	"strings"

	"github.com/volclaim/volclaim/structs/spec/internal/syntax"
)

// This file names what bears on volumes in a manifest and is not carried out.

// claimKeys are the keys under which operators' own kinds and charts' values ask for storage.
const claimKeys = "persistentVolumeClaim persistentVolumeClaimName existingClaim pvcName volumeClaimTemplate " +
	"volumeClaimTemplates volumeClaimSpec dataVolumeClaimSpec dataVolumeTemplates pvcTemplate storageClass storageClassName"

// readOtherKind takes an object of a kind that declares no class, volume or workload. Most
// have nothing to do with volumes, and pass in silence.
func (l *loader) readOtherKind(v syntax.Value, kind string) {
	once := func(why string) {
		if !l.kube.skippedKinds[kind] {
			l.kube.skippedKinds[kind] = true
			v.Warnf("each %s is skipped: %s", kind, why)
		}
	}
	switch apiVersion := v.Get("apiVersion").Text(); {
	case kind == "HorizontalPodAutoscaler":
		l.readAutoscaler(v)
	case kind == "ScaledObject":
		once("a workload is placed with its own replicas")
	case kind == "Kustomization" || strings.HasPrefix(apiVersion, "kustomize.config.k8s.io/"):
		v.Warnf("skipped: %s", kustomization)
	case kind == "HelmRelease" || kind == "HelmChart":
		v.Warnf("skipped: %s", helmChart)
	case kind == "VolumeAttachment":
		once("volclaim attaches a volume where it places the claims, and knows of no other attachment")
	case kind == "CSIStorageCapacity":
		once("volclaim asks the plugin where there is room")
	case kind == "ResourceQuota" || kind == "LimitRange":
		v.Try(func() {
			if limitsStorage(v.Get("spec")) {
				v.Warnf("the %s's limits on storage are skipped: quotas are the host's business", kind)
			}
		})
	case kind == "CustomResourceDefinition" || kind == "ControllerRevision" || kind == "ConfigMap":
		// These only describe or record claims.
	default:
		if at, ok := v.Find(strings.Fields(claimKeys)...); ok {
			at.Warnf("kind %s is skipped, and with it the volumes under its %s; give the pods and claims that it stands for",
				syntax.Quote(kind), at.Name())
		}
	}
}

// limitsStorage reads the spec of a ResourceQuota or a LimitRange.
func limitsStorage(spec syntax.Value) bool {
	for _, limit := range spec.Get("hard").Entries() {
		if strings.HasSuffix(limit.Name(), "requests.storage") || strings.HasSuffix(limit.Name(), "persistentvolumeclaims") {
			return true
		}
	}
	_, ok := spec.Get("limits").Find("storage")
	return ok
}

func warnOfPlacement(pod syntax.Value) {
	for _, key := range []string{"nodeName", "nodeSelector", "affinity", "topologySpreadConstraints"} {
		if at, ok := pod.First(key); ok && (!at.IsMap() || len(at.Entries()) > 0) {
			at.Warnf("%s is skipped: placement constraints are the host's business", key)
		}
	}
}

// warnOfPod takes a pod's spec, and those of its volumes that have a claim.
func warnOfPod(pod syntax.Value, volumes []podVolume) {
	unwarned := make(map[string]bool, len(volumes))
	for _, v := range volumes {
		unwarned[v.name] = true
	}
	if at, ok := pod.Get("securityContext").Find("seLinuxOptions"); ok {
		at.Warnf("seLinuxOptions is skipped: no volume is relabelled; give a context= among its mount options")
	}
	for _, container := range containersOf(pod) {
		for _, mount := range container.Get("volumeMounts").Items() {
			if at, ok := mount.Find("subPath", "subPathExpr"); ok && unwarned[mount.Get("name").Text()] {
				name := mount.Get("name").Text()
				unwarned[name] = false
				at.Warnf("%s is skipped: all of volume %s is mounted, and the host picks the folder", at.Name(), syntax.Quote(name))
			}
		}
	}
}

func warnOfRetention(statefulSet syntax.Value) {
	policy := statefulSet.Get("persistentVolumeClaimRetentionPolicy")
	if policy.Get("whenDeleted").Text() == "Delete" || policy.Get("whenScaled").Text() == "Delete" {
		policy.Warnf("%s is skipped: a replica's volume stays until `volclaim volume delete`", policy.Name())
	}
}

// warnOfInlineSource tells of a disk or share that a pod names without a claim. The node's
// own folders, and volumes such as a configMap, are nothing that a CSI plugin would serve.
func warnOfInlineSource(v syntax.Value, name string) {
	if at, ok := v.First(strings.Fields(usableSources + " " + skippedSources)...); ok && at.Name() != "hostPath" {
		at.Warnf("volume %s is skipped: its %s is given in the pod; declare a PersistentVolume and a claim for it", syntax.Quote(name), at.Name())
	}
}
