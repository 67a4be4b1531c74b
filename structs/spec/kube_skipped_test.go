package spec_test

import "testing"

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
		custom("Rollout", podTemplate):                                 `f1:4: kind "Rollout" is skipped`,
		custom("Database", "storage: {size: 1Gi, storageClass: fast}"): "under its storageClass",
		custom("ScaledObject", ""):                                     "ScaledObject is skipped",
		object("PodTemplate", "t", podTemplate):                        `kind "PodTemplate" is skipped`,
		attachment + "---\n" + attachment:                              "each VolumeAttachment is skipped",
		object("CSIStorageCapacity", "c", ""):                          "where there is room",
		object("ResourceQuota", "q", "hard: {requests.storage: 1Gi}"):  "limits on storage",
		object("LimitRange", "r", "limits: [{max: {storage: 1Gi}}]"):   "limits on storage",
	} {
		warns(t, parse(t, text), want)
	}
}

func TestManifestIsNotWarnedOfAnythingElse(t *testing.T) {
	for _, text := range []string{
		object("Pod", "w", "volumes: [{name: v, configMap: {}}, {name: h, hostPath: {path: /}}, {name: c, persistentVolumeClaim: {claimName: c}}], "+
			"containers: [{volumeMounts: [{name: v, subPath: a}, {name: c, subPath: ''}]}]"),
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
