package spec_test

import (
	"strings"
	"testing"

	"github.com/volclaim/volclaim/structs"
)

// classWith has its first parameter on line 6. An @ stands for the reserved prefix.
func classWith(parameters ...string) string {
	return "apiVersion: storage.k8s.io/v1\nkind: StorageClass\nmetadata: {name: locked}\nprovisioner: disk\nparameters:\n  " +
		strings.ReplaceAll(strings.Join(parameters, "\n  "), "@", "csi.storage.k8s.io/") + "\n"
}

const lockedClaim = `apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: data
  annotations: {team/key: blue, note: not a name, pv.kubernetes.io/bind-completed: "yes"}
spec: {storageClassName: locked, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
`

func TestClassNamesADefaultSecretAndOneForEachCall(t *testing.T) {
	bundle := parseFor(t, stateWith(t), classWith("@secret-name: login", "@secret-namespace: keys", "@controller-modify-secret-name: tuner",
		"csiNodeStageSecretName: ${pvc.name}", "tier: fast"))
	// Kubernetes too leaves the older spellings among the parameters.
	equal(t, bundle.Classes[0].Parameters, map[string]string{"tier": "fast", "csiNodeStageSecretName": "${pvc.name}"})
	equal(t, bundle.Classes[0].Secrets.Refs, map[structs.SecretUse]structs.SecretRef{
		structs.SecretForAll:    {Namespace: "keys", Name: "login"},
		structs.SecretForModify: {Namespace: "${pvc.namespace}", Name: "tuner"},
		structs.SecretForStage:  {Namespace: "${pvc.namespace}", Name: "${pvc.name}"},
	})
}

func TestMissingDefaultSecretOfAClassIsNamed(t *testing.T) {
	missing := parse(t, classWith("@secret-name: login"), lockedClaim).Missing
	if len(missing) != 1 || missing[0].Secret != (structs.SecretRef{Namespace: "default", Name: "login"}) {
		t.Errorf("got %v", missing)
	}
}

func TestReservedParameterIsUnderstoodOrRefused(t *testing.T) {
	checkRefusals(t, map[string]refusal{
		"misspelt":          {classWith("@fs-type: xfs"), 6, `did you mean "csi.storage.k8s.io/fstype"`},
		"unknown":           {classWith("tier: fast", "@encryption: aes"), 7, "is reserved"},
		"capitals":          {classWith("CSI.storage.k8s.io/fstype: xfs"), 6, "unknown parameter"},
		"namespace alone":   {classWith("@node-stage-secret-namespace: keys"), 6, "needs csi.storage.k8s.io/node-stage-secret-name"},
		"both spellings":    {classWith("@provisioner-secret-name: a", "csiProvisionerSecretName: b"), 7, "keep one"},
		"unknown template":  {classWith("@secret-name: ${pod.name}"), 6, "may hold only"},
		"user's namespaces": {classWith("@secret-name: a", "@secret-namespace: ${pvc.name}"), 7, "may hold only"},
	})
}

func TestClaimKeepsAnnotationsOnlyForAClassThatUsesThem(t *testing.T) {
	equal(t, parseFor(t, stateWith(t), classWith("@secret-name: ${pvc.annotations['team/key']}"), lockedClaim).Volumes[0].Annotations, map[string]string{"team/key": "blue"})
	equal(t, parseFor(t, stateWith(t), classWith("tier: fast"), lockedClaim).Volumes[0].Annotations, nil)
}

func TestSecretUnderTheUniqueNameIsAnnounced(t *testing.T) {
	bundle := parseFor(t, stateWith(t), classWith("@secret-name: ${pv.name}"), lockedClaim)
	warns(t, bundle, "${pv.name} is the unique name")
}

func TestStorageClassSendsMetadataUnlessItOptsOut(t *testing.T) {
	class := classWith("tier: fast")
	equal(t, parseFor(t, stateWith(t), class).Classes[0].SendMetadata, true)
	class = strings.Replace(class, "name: locked", `name: locked, annotations: {volclaim/send-metadata: "false"}`, 1)
	equal(t, parseFor(t, stateWith(t), class).Classes[0].SendMetadata, false)
}

func TestPersistentVolumeOverridesDenialsAndKeepsItsDeletionSecret(t *testing.T) {
	volume := parseFor(t, stateWith(t), `apiVersion: v1
kind: PersistentVolume
metadata:
  name: old
  annotations:
    volume.kubernetes.io/provisioner-deletion-secret-name: login
    volume.kubernetes.io/provisioner-deletion-secret-namespace: keys
spec: {accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}, csi: {driver: disk, volumeHandle: old}}
`).Disks[0].Volume
	equal(t, volume.OverrideDenial, true)
	equal(t, volume.Secrets.Refs[structs.SecretForProvision], structs.SecretRef{Namespace: "keys", Name: "login"})
}

func TestClassAsksForNothingThatLevel1Lacks(t *testing.T) {
	bundle := parse(t, classWith("@controller-modify-secret-name: tuner"))
	warns(t, bundle, "its controller-modify secret is left out")
	equal(t, bundle.Classes[0].Secrets.Refs, nil)
	equal(t, bundle.Classes[0].SendMetadata, false)
}
