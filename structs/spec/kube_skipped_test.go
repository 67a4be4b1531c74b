package spec_test

import (
	"testing"

	"github.com/volclaim/volclaim/structs"
)

func custom(kind, spec string) string {
	return "apiVersion: example.org/v1\n" + object(kind, "x", spec)
}

func TestManifestIsWarnedOfWhatBearsOnVolumes(t *testing.T) {
	attachment := object("VolumeAttachment", "a", "")
	for text, want := range map[string]string{
		object("Pod", "w", claimedVolume+", containers: [{volumeMounts: [{name: v, subPath: a}, {name: v, subPathExpr: b}]}]"): "f1:3: subPath is skipped",
		object("Pod", "w", claimedVolume+", securityContext: {seLinuxOptions: {level: s0}}"):                                   "seLinuxOptions is skipped",
		object("Pod", "w", "nodeSelector: {}, nodeName: n"):                                                                    "nodeName is skipped",
		object("Pod", "w", "volumes: [{name: v, nfs: {server: s, path: /}}]"):                                                  "its nfs is given in the pod",
		statefulSet("persistentVolumeClaimRetentionPolicy: {whenScaled: Delete}"):                                              "RetentionPolicy is skipped",
		object("Pod", "w", claimedVolume+", containers: [{securityContext: {seLinuxOptions: {level: s0}}}]"):                   "seLinuxOptions is skipped",
		object("Pod", "w", claimedVolume+", containers: [{volumeMounts: [{name: v, mountPropagation: Bidirectional}]}]"):       "mountPropagation is skipped",
		object("Pod", "w", claimedVolume+", containers: [{volumeMounts: [{name: v, recursiveReadOnly: Enabled}]}]"):            "recursiveReadOnly is skipped",
		object("Pod", "w", "volumes: [{name: a, hostPath: {path: /a}}, {name: b, hostPath: {path: /b}}]"):                      "each hostPath volume",
		object("CronJob", "w", "schedule: '@daily', jobTemplate: {spec: {"+podTemplate+"}}"):                                   "schedule is skipped",
		custom("Template", "objects: [{spec: {accessModes: [ReadWriteOnce]}}]"):                                                "under its accessModes",
		custom("Rollout", podTemplate):                                 `f1:4: kind "Rollout" is skipped`,
		custom("Database", "storage: {size: 1Gi, storageClass: fast}"): "under its storageClass",
		custom("ScaledObject", ""):                                     "ScaledObject is skipped",
		object("PodTemplate", "t", podTemplate):                        `kind "PodTemplate" is skipped`,
		attachment + "---\n" + attachment:                              "each VolumeAttachment is skipped",
		object("Node", "n", ""):                                        "f1:1: each Node is skipped",
		object("CSIStorageCapacity", "c", ""):                          "where there is room",
		object("ResourceQuota", "q", "hard: {requests.storage: 1Gi}"):  "limits on storage",
		object("LimitRange", "r", "limits: [{max: {storage: 1Gi}}]"):   "limits on storage",
	} {
		warns(t, parse(t, text), want)
	}
}

func TestManifestIsNotWarnedOfAnythingElse(t *testing.T) {
	for _, text := range []string{
		object("Pod", "w", "volumes: [{name: v, configMap: {}}, {name: h, emptyDir: {}}, {name: c, persistentVolumeClaim: {claimName: c}}], "+
			"containers: [{volumeMounts: [{name: v, subPath: a, mountPropagation: HostToContainer}, {name: c, subPath: '', mountPropagation: None}]}]"),
		object("Pod", "w", "securityContext: {seLinuxOptions: {level: s0}}") + "status: {phase: Succeeded}",
		statefulSet("persistentVolumeClaimRetentionPolicy: {whenScaled: Retain, whenDeleted: Retain}"),
		object("Service", "s", "ports: [{port: 80}], ports: []"),
		custom("Database", "storageClass: '', persistentVolumeClaim: {}"),
		custom("CustomResourceDefinition", "properties: {storageClassName: {type: string}}"),
		object("ResourceQuota", "q", "hard: {cpu: 1, requests.ephemeral-storage: 1Gi}"),
	} {
		warns(t, parse(t, text))
	}
}

// claimWith and volumeWith take more metadata, and more of the spec.
func claimWith(meta, spec string) string { return claim("c, "+meta, "1", spec) }

func volumeWith(meta, spec string) string {
	return object("PersistentVolume", "p, "+meta, "accessModes: [ReadWriteOnce], csi: {driver: d, volumeHandle: h}, "+spec)
}

func TestStorageObjectIsWarnedOfWhatIsSkipped(t *testing.T) {
	const selected = "annotations: {volume.kubernetes.io/selected-node: n}"
	for text, want := range map[string][]string{
		class("x", "d", false) + "allowVolumeExpansion: false":                              {"f1:4: allowVolumeExpansion is skipped"},
		class("x", "d", false) + "allowVolumeExpansion: true":                               nil,
		"kind: storageclass\nmetadata: {name: x}\nprovisioner: d\nallowVolumeExpansion: no": {"allowVolumeExpansion is skipped"},
		claimWith(selected, ""):                                                                       {"selected-node is skipped"},
		claimWith(selected, "volumeName: p"):                                                          nil,
		claimWith("deletionTimestamp: '2024-01-02T03:04:05Z'", ""):                                    {"as if it were to stay"},
		claimWith("deletionTimestamp: null", ""):                                                      nil,
		claimWith("ownerReferences: [{kind: Pod, name: w}]", ""):                                      {"owner is skipped"},
		claimWith("annotations: {volume.alpha.kubernetes.io/storage-class: x}", ""):                   {"give a storageClassName"},
		claimWith("annotations: {volume.beta.kubernetes.io/storage-class: x}", "storageClassName: y"): {"names another class"},
		claimWith("annotations: {volume.beta.kubernetes.io/storage-class: x}", "storageClassName: x"): nil,
		volumeWith("", "volumeAttributesClassName: gold"):                                             {"give it to the claim"},
		volumeWith("annotations: {pv.beta.kubernetes.io/gid: '7'}", ""):                               {"gid is skipped"},
		volumeWith("annotations: {volume.alpha.kubernetes.io/node-affinity: '{}'}", ""):               {"give a nodeAffinity"},
	} {
		warns(t, parseFor(t, stateWith(t), text), want...)
	}
}

func TestMountOptionsAnnotationTakesThePlaceOfTheField(t *testing.T) {
	bundle := parseFor(t, stateWith(t), volumeWith("annotations: {volume.beta.kubernetes.io/mount-options: 'ro, hard,'}", "mountOptions: [rw]"))
	equal(t, bundle.Disks[0].Volume.Mount.Flags, []structs.Secret{structs.NewSecret("ro"), structs.NewSecret("hard")})
	warns(t, bundle, "mountOptions is skipped")
}

func TestNeitherKeyOfADataSourceHidesTheOther(t *testing.T) {
	const ref = "dataSourceRef: {kind: VolumeSnapshot, name: s}"
	for _, source := range []string{"{}", "null", "{kind: VolumeSnapshot, name: s}"} {
		equal(t, parse(t, claim("c", "1", "dataSource: "+source+", "+ref)).Volumes[0].Source.Snapshot, "s")
	}
	refusal{claim("c", "1", "dataSource: {kind: VolumeSnapshot, name: other}, "+ref), 3, "different sources"}.check(t)
}
