package spec_test

import (
	"testing"

	"github.com/volclaim/volclaim/structs"
)

const (
	snapshotClass = `apiVersion: snapshot.storage.k8s.io/v1
kind: VolumeSnapshotClass
metadata:
  name: offsite
  annotations: {snapshot.storage.kubernetes.io/is-default-class: "true", volclaim/send-metadata: "true"}
driver: disk
deletionPolicy: Retain
parameters:
  tier: cold
  csi.storage.k8s.io/snapshotter-secret-name: key-${volumesnapshot.name}
  csi.storage.k8s.io/snapshotter-secret-namespace: vault
`
	snapshotOfClaim = "kind: VolumeSnapshot\nmetadata: {name: monday}\nspec: {volumeSnapshotClassName: offsite, source: {persistentVolumeClaimName: db}}\n"
	snapshotContent = `kind: VolumeSnapshotContent
metadata: {name: content}
spec: {driver: disk, deletionPolicy: Delete, volumeSnapshotClassName: offsite, source: {snapshotHandle: snap-1}, volumeSnapshotRef: {name: monday}}
`
	// takenSnapshot is as kubectl shows it.
	takenSnapshot = snapshotOfClaim + "status: {boundVolumeSnapshotContentName: content}\n"
)

func snapshotSecret(name string) structs.Secrets {
	return structs.Secrets{Refs: map[structs.SecretUse]structs.SecretRef{structs.SecretForSnapshot: {Namespace: "vault", Name: name}}}
}

func TestSnapshotAndItsClassAreRead(t *testing.T) {
	bundle := parseFor(t, stateWith(t), snapshotOfClaim, snapshotClass)
	warns(t, bundle)
	equal(t, bundle.Snapshots, []structs.SnapshotSpec{{Namespace: "default", ID: "monday", Volume: "db", Class: "offsite"}})
	equal(t, bundle.OtherClasses, []structs.Class{{
		ID: "offsite", Kind: structs.ClassForSnapshots, Default: true, Plugin: "disk", Parameters: map[string]string{"tier": "cold"},
		Reclaim: structs.ReclaimRetain, SendMetadata: true, Secrets: snapshotSecret("key-${volumesnapshot.name}"),
	}})
}

func TestSnapshotThatKubernetesHasTakenIsImportedAndNeverTakenAnew(t *testing.T) {
	equal(t, parseFor(t, stateWith(t), takenSnapshot, snapshotContent, snapshotClass).Snapshots, []structs.SnapshotSpec{{
		Namespace: "default", ID: "monday", Plugin: "disk", ExternalID: "snap-1", Reclaim: structs.ReclaimDelete, Secrets: snapshotSecret("key-monday"),
	}})
	alone := parseFor(t, stateWith(t), takenSnapshot)
	equal(t, alone.Snapshots, nil)
	equal(t, len(alone.Missing), 1)
}

func TestGroupSnapshotSelectsClaimsAndAStatefulSetsReplicas(t *testing.T) {
	group := func(app string) string {
		return "kind: VolumeGroupSnapshot\nmetadata: {name: all}\nspec: {source: {selector: {matchLabels: {app: " + app + "}}}}\n"
	}
	const size = "spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}"
	claims := "kind: StorageClass\nmetadata: {name: plain, annotations: {storageclass.kubernetes.io/is-default-class: 'true'}}\nprovisioner: disk\n---\n" +
		"kind: PersistentVolumeClaim\nmetadata: {name: wal, labels: {app: db}}\n" + size + "\n---\n" +
		"kind: PersistentVolumeClaim\nmetadata: {name: cache, labels: {app: web}}\n" + size + "\n---\n" +
		"kind: PersistentVolumeClaim\nmetadata: {name: tenant, namespace: other, labels: {app: db}}\n" + size + "\n---\n" +
		"kind: StatefulSet\nmetadata: {name: db}\nspec:\n  replicas: 2\n  selector: {matchLabels: {app: db}}\n  template: {spec: {}}\n" +
		"  volumeClaimTemplates: [{metadata: {name: data}, " + size + "}]\n"
	equal(t, parseFor(t, stateWith(t), group("db"), claims).Snapshots[0].Volumes, []structs.VolumeID{"wal", "data-db-0", "data-db-1"})
	warns(t, parseFor(t, stateWith(t), group("none"), claims), `f1:1: group snapshot "all" is skipped`)
}

func TestWhatTheFirstLevelCannotStoreIsSkippedWithAWarning(t *testing.T) {
	bundle := parse(t, snapshotOfClaim, snapshotClass, "kind: StorageClass\nmetadata: {name: plain}\nprovisioner: disk\n",
		"kind: PersistentVolumeClaim\nmetadata: {name: db}\n"+
			"spec: {storageClassName: plain, volumeAttributesClassName: gold, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}\n")
	warns(t, bundle, `volumeAttributesClassName "gold" is skipped`, `snapshot "monday" is skipped`)
	equal(t, len(bundle.Snapshots)+len(bundle.OtherClasses)+len(bundle.Volumes[0].AttributesClass), 0)
}

func TestBadSnapshotObjectsAreRefused(t *testing.T) {
	const class = "kind: VolumeSnapshotClass\nmetadata: {name: c}\ndriver: disk\nparameters:\n  csi.storage.k8s.io/"
	checkRefusals(t, map[string]refusal{
		"no source":     {"kind: VolumeSnapshot\nmetadata: {name: s}\nspec: {source: {}}", 3, "needs either a persistentVolumeClaimName"},
		"misspelt kind": {"apiVersion: snapshot.storage.k8s.io/v1\nkind: VolumeSnapshoot", 2, `did you mean "VolumeSnapshot"`},
		"unknown key":   {class + "snapshoter-secret-name: x", 5, "unknown parameter"},
		"half a secret": {class + "snapshotter-secret-name: x", 4, "go together"},
		"chosen namespace": {
			class + "snapshotter-secret-name: x\n  csi.storage.k8s.io/snapshotter-secret-namespace: ${volumesnapshot.name}", 4, "unknown template",
		},
		"no driver":     {"kind: VolumeAttributesClass\nmetadata: {name: gold}\nparameters: {iops: '1'}", 1, "needs a driverName"},
		"no attributes": {"kind: VolumeAttributesClass\nmetadata: {name: gold}\ndriverName: disk", 1, "needs parameters"},
	})
}
