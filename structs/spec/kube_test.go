package spec_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/volclaim/volclaim/structs"
	"github.com/volclaim/volclaim/structs/spec"
)

// object has its spec on the third line.
func object(kind, name, spec string) string {
	return fmt.Sprintf("kind: %s\nmetadata: {name: %s}\nspec: {%s}\n", kind, name, spec)
}

func claim(name, size, more string) string {
	return object("PersistentVolumeClaim", name, "accessModes: [ReadWriteOnce], resources: {requests: {storage: "+size+"}}, "+more)
}

// volume has its name as its external ID, and as the label "id".
func volume(name, size, more string) string {
	return object("PersistentVolume", name+", labels: {id: "+name+"}",
		"accessModes: [ReadWriteOnce], capacity: {storage: "+size+"}, csi: {driver: d, volumeHandle: "+name+"}, "+more)
}

func class(name, provisioner string, isDefault bool) string {
	return fmt.Sprintf("kind: StorageClass\nmetadata: {name: %s, annotations: {storageclass.kubernetes.io/is-default-class: '%t'}}\nprovisioner: %s\n",
		name, isDefault, provisioner)
}

const podTemplate = "template: {spec: {volumes: [{name: v, persistentVolumeClaim: {claimName: c}}]}}"

func statefulSet(more string) string {
	return object("StatefulSet", "db", "template: {spec: {}}, volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce]}}], "+more)
}

func TestManifestsGiveTheSameInAnyOrder(t *testing.T) {
	flags, login := []structs.Secret{structs.NewSecret("password=hunter2")}, structs.SecretRef{Namespace: "prod", Name: "login"}
	once, many := fileSystem(structs.SingleNodeMultiWriter), fileSystem(structs.MultiNodeMultiWriter)
	documents := strings.Split(fixture(t, "manifests.yaml"), "---\n")
	for range documents {
		documents = append(documents[1:], documents[0])
		bundle := parse(t, strings.Join(documents, "---\n"))
		warns(t, bundle)
		equal(t, bundle.Missing, nil)
		equal(t, bundle.Classes, []structs.Class{{
			ID: "fast", Default: true, Plugin: "ebs.csi.aws.com", Parameters: map[string]string{"iops": "3000"},
			Mount: structs.MountOptions{FSType: "xfs", Flags: flags}, Binding: structs.BindOnFirstUse, Reclaim: structs.ReclaimRetain,
			Secrets:    structs.Secrets{Refs: map[structs.SecretUse]structs.SecretRef{structs.SecretForProvision: {Namespace: "${pvc.namespace}", Name: "login"}}},
			Topologies: []structs.Topology{{"zone": "a", "region": "r"}, {"zone": "b", "region": "r"}},
		}})
		equal(t, bundle.Volumes, []structs.VolumeSpec{{
			Namespace: "prod", ID: "seed", Name: "seed", Plugin: "nfs", ExternalID: "share-1", Reclaim: structs.ReclaimRetain,
			Capabilities: []structs.Capability{once, many}, Capacity: structs.CapacityRange{MinBytes: 5e9},
			Mount: structs.MountOptions{Flags: flags}, Context: map[string]string{"server": "files"}, Topologies: []structs.Topology{{"zone": "a"}},
			Secrets: structs.Secrets{Refs: map[structs.SecretUse]structs.SecretRef{structs.SecretForStage: login}},
		}})
		equal(t, bundle.Secrets, map[structs.SecretRef]map[string]structs.Secret{
			login: {"user": structs.NewSecret("admin"), "password": structs.NewSecret("hunter2")},
		})
		equal(t, bundle.Workloads[0].Request(1), structs.Request{
			Owner: structs.Owner{ID: "prod/db/db/StatefulSet/1", Namespace: "prod", Job: "db", Group: "db", Index: 1},
			Volumes: []structs.VolumeRequest{
				{Name: "data", Source: "data-db-1", Capability: once, Widest: true, Template: &structs.VolumeSpec{
					Class: "fast", Capabilities: []structs.Capability{once}, Capacity: structs.CapacityRange{MinBytes: 3 << 29},
				}},
				{Name: "seed", Source: "seed", Capability: many, Widest: true, Intent: structs.IntentRead},
			},
		})
	}
}

// bindingCase has files with the claim "c", and words of what becomes of it without a state.
type bindingCase struct {
	files []string
	want  string
}

func bindingCases() map[string]bindingCase {
	small, large, plain := volume("small", "2Gi", ""), volume("large", "9Gi", ""), claim("c", "1Gi", "")
	hostPath := object("PersistentVolume", "local", "hostPath: {path: /}")
	released := volume("old", "1Gi", "claimRef: {name: c, uid: old}") + "status: {phase: Released}"
	return map[string]bindingCase{
		"smallest":       {[]string{plain, large, small}, "bound to small"},
		"large enough":   {[]string{claim("c", "3Gi", ""), large, small}, "bound to large"},
		"volumeName":     {[]string{claim("c", "1Gi", "volumeName: large"), large, small}, "bound to large"},
		"named by later": {[]string{plain, claim("d", "1Gi", "volumeName: small"), large, small}, "bound to large"},
		"taken":          {[]string{claim("d", "1Gi", ""), plain, large, small}, "bound to large"},
		"claimRef":       {[]string{plain, small, volume("mine", "5Gi", "claimRef: {name: c}")}, "bound to mine"},
		"other claimRef": {[]string{plain, large, volume("theirs", "1Gi", "claimRef: {name: c, namespace: x}")}, "bound to large"},
		"former claim":   {[]string{claim("c, uid: new", "1Gi", ""), large, volume("old", "1Gi", "claimRef: {name: c, uid: old}")}, "bound to large"},
		"labels":         {[]string{claim("c", "1Gi", "selector: {matchLabels: {id: large}}"), large, small}, "bound to large"},
		"expressions":    {[]string{claim("c", "1Gi", "selector: {matchExpressions: [{key: id, operator: NotIn, values: [small]}]}"), large, small}, "bound to large"},
		"volume mode":    {[]string{plain, large, volume("raw", "1Gi", "volumeMode: Block")}, "bound to large"},
		"access mode":    {[]string{plain, large, strings.Replace(small, "Once", "Many", 1)}, "bound to large"},
		"class":          {[]string{claim("c", "1Gi", "storageClassName: x"), small, volume("x1", "5Gi", "storageClassName: x")}, "bound to x1"},
		"default class":  {[]string{plain, small, class("x", "d", true)}, `created from "x"`},
		"two defaults":   {[]string{plain, class("z", "d", true), class("y", "d", true)}, `created from "y"`},
		"no default":     {[]string{plain, class("x", "d", false)}, `created from ""`},
		"annotation":     {[]string{claim("c, annotations: {volume.beta.kubernetes.io/storage-class: b}", "1Gi", ""), class("x", "d", true)}, `created from "b"`},
		"empty class":    {[]string{claim("c", "1Gi", `storageClassName: ""`), class("x", "d", true)}, "it has no class"},
		"no provisioner": {[]string{plain, class("x", "kubernetes.io/no-provisioner", true)}, `class "x" creates none`},
		"absent":         {[]string{claim("c", "1Gi", "volumeName: gone"), small}, `"gone" is not among the files`},
		"skipped":        {[]string{claim("c", "1Gi", "volumeName: local"), hostPath}, "its source is hostPath"},
		"named twice":    {[]string{claim("d", "1Gi", "volumeName: small"), claim("c", "1Gi", "volumeName: small"), small}, `belongs to claim "d"`},
		"exists":         {[]string{claim("c", "1Gi", "selector: {matchExpressions: [{key: id, operator: Exists}, {key: x, operator: DoesNotExist}]}"), large}, "bound to large"},
		"no label":       {[]string{claim("c", "1Gi", "selector: {matchLabels: {id: x}}"), class("x", "d", true)}, "matches the claim's selector"},
		"released":       {[]string{plain, large, released}, "bound to large"},
		"named released": {[]string{claim("c", "1Gi", "volumeName: old"), released}, `"old" is released`},
	}
}

func TestClaimBindsAsInKubernetes(t *testing.T) {
	for name, test := range bindingCases() {
		t.Run(name, func(t *testing.T) {
			volumes := parse(t, test.files...).Volumes
			v := volumes[slices.IndexFunc(volumes, func(v structs.VolumeSpec) bool { return v.ID == "c" })]
			got := "created from " + v.Class.String()
			if v.ExternalID != "" {
				got = "bound to " + string(v.ExternalID)
			} else if v.Unavailable != "" {
				got = v.Unavailable
			}
			if !strings.Contains(got, test.want) {
				t.Errorf("got %q, want %q", got, test.want)
			}
		})
	}
}

func TestUnboundVolumeIsLeftOutWithAWarning(t *testing.T) {
	bundle := parse(t, volume("spare", "1Gi", ""))
	equal(t, bundle.Volumes, nil)
	warns(t, bundle, `"spare" is left out`)
}

func TestInTreeSourcesTakeTheirDriversName(t *testing.T) {
	for source, want := range map[string]string{
		"gcePersistentDisk: {pdName: disk}":                 "pd.csi.storage.gke.io disk",
		"awsElasticBlockStore: {volumeID: 'aws://a/vol-1'}": "ebs.csi.aws.com vol-1",
		"azureDisk: {diskName: d, diskURI: /disks/d}":       "disk.csi.azure.com /disks/d",
		"nfs: {server: files, path: /share}":                "nfs.csi.k8s.io files#/share",
	} {
		v := parse(t, claim("c", "0", ""), object("PersistentVolume", "p", "accessModes: [ReadWriteOnce], "+source)).Volumes[0]
		equal(t, string(v.Plugin)+" "+string(v.ExternalID), want)
	}
}

func TestQuantitiesFollowKubernetes(t *testing.T) {
	for text, want := range map[string]int64{"10Gi": 10 << 30, "500M": 500e6, "1e9": 1e9, "1.5Gi": 3 << 29, "1024": 1024, "1500m": 2, "2E": 2e18} {
		equal(t, parse(t, claim("c", text, "")).Volumes[0].Capacity.MinBytes, want)
	}
}

func TestEachKindOfWorkloadHasItsCount(t *testing.T) {
	one, two := []string{"w.w[0] c"}, []string{"w.w[0] c", "w.w[1] c"}
	for text, want := range map[string][]string{
		object("Pod", "w", "volumes: [{name: v, persistentVolumeClaim: {claimName: c}}]"): one,
		object("Deployment", "w", podTemplate):                                            one,
		object("Deployment", "w", "replicas: 0, "+podTemplate):                            nil,
		object("ReplicaSet", "w", "replicas: 2, "+podTemplate):                            two,
		object("ReplicationController", "w", "replicas: 2, "+podTemplate):                 two,
		object("StatefulSet", "w", "replicas: 2, "+podTemplate):                           two,
		object("Job", "w", "parallelism: 2, "+podTemplate):                                two,
		object("CronJob", "w", "jobTemplate: {spec: {parallelism: 2, "+podTemplate+"}}"):  two,
		object("DaemonSet", "w", podTemplate):                                             {"w on each node"},
		"apiVersion: batch.example.org/v1\n" + object("Job", "w", podTemplate):            nil,
		`{"kind": "List", "items": [{"kind": "Pod", "metadata": {"name": "w"}}]}`:         {"w.w[0]"},
		`{"kind": "PodList", "items": [{"metadata": {"generateName": "w-"}}]}`:            {"w.w[0]"},
	} {
		equal(t, allocations(parse(t, text)), want)
	}
}

func TestWorkloadsOfBothFamiliesKeepTheirOrder(t *testing.T) {
	bundle := parse(t, object("Pod", "a", ""), job(""), object("Pod", "b", ""), `job "k" { group "g" {} }`)
	equal(t, allocations(bundle), []string{"a.a[0]", "j.g[0]", "b.b[0]", "k.g[0]"})
}

func TestDumpCountsAPodOnce(t *testing.T) {
	bundle := parse(t, object("Pod", "w-1-x, ownerReferences: [{kind: ReplicaSet, name: w-1}]", ""),
		object("ReplicaSet", "w-1, ownerReferences: [{kind: Deployment, name: w}]", podTemplate), object("Deployment", "w", podTemplate),
		object("Pod", "orphan, ownerReferences: [{kind: ReplicaSet, name: absent}]", ""))
	equal(t, allocations(bundle), []string{"w.w[0] c", "orphan.orphan[0]"})
}

func TestReplicaTakesAClaimOrVolumeThatIsThere(t *testing.T) {
	bundle := parse(t, statefulSet("replicas: 5, ordinals: {start: 1}"), claim("data-db-3", "7Gi", ""),
		volume("free", "1Gi", ""), volume("kept", "1Gi", "claimRef: {name: data-db-5}"))
	external := map[structs.VolumeID]structs.ExternalID{}
	for _, v := range bundle.Volumes {
		external[v.ID] = v.ExternalID
	}
	equal(t, external, map[structs.VolumeID]structs.ExternalID{"data-db-1": "free", "data-db-3": "", "data-db-5": "kept"})
	var made []structs.VolumeID
	for i := range 5 {
		request := bundle.Workloads[0].Request(i)
		for _, v := range request.TemplateVolumes() {
			made = append(made, v.ID)
		}
	}
	equal(t, made, []structs.VolumeID{"data-db-2", "data-db-4"})
}

func TestEphemeralVolumeBelongsToItsAllocation(t *testing.T) {
	bundle := parse(t, object("DaemonSet", "w", "template: {spec: {volumes: [{name: tmp, ephemeral: {volumeClaimTemplate: {spec: {accessModes: [ReadWriteOnce]}}}}]}}"))
	request := bundle.Workloads[0].Request(2)
	v := request.TemplateVolumes()[0]
	equal(t, v.ID, "w-2-tmp")
	equal(t, v.Owner, request.Owner.ID)
}

func TestReadOnlyCountsWhereverItStands(t *testing.T) {
	const both, read, write = "ReadWriteOnce, ReadOnlyMany", "{name: v, readOnly: true}", "{name: v}"
	reader := structs.VolumeRequest{Name: "v", Source: "c", Widest: true, Capability: fileSystem(structs.MultiNodeReaderOnly), Intent: structs.IntentRead}
	writer := structs.VolumeRequest{Name: "v", Source: "c", Widest: true, Capability: fileSystem(structs.SingleNodeMultiWriter)}
	for name, test := range map[string]struct {
		modes, source, reference, mounts, initMounts string
		want                                         structs.VolumeRequest
	}{
		"nowhere":     {modes: both, mounts: write, want: writer},
		"no mounts":   {modes: both, want: writer},
		"only mode":   {modes: "ReadOnlyMany", mounts: write, want: reader},
		"source":      {modes: both, source: "readOnly: true", mounts: write, want: reader},
		"reference":   {modes: both, reference: "readOnly: true", mounts: write, want: reader},
		"all mounts":  {modes: both, mounts: read, initMounts: read, want: reader},
		"some mounts": {modes: both, mounts: read, initMounts: write, want: writer},
	} {
		t.Run(name, func(t *testing.T) {
			bundle := parse(t,
				object("PersistentVolume", "p", "accessModes: ["+both+", ReadWriteMany], csi: {driver: d, volumeHandle: h, "+test.source+"}"),
				object("PersistentVolumeClaim", "c", "accessModes: ["+test.modes+"]"),
				object("Pod", "w", "volumes: [{name: v, persistentVolumeClaim: {claimName: c, "+test.reference+"}}], "+
					"containers: [{volumeMounts: ["+test.mounts+"]}], initContainers: [{volumeMounts: ["+test.initMounts+"]}]"))
			equal(t, bundle.Workloads[0].Request(0).Volumes[0], test.want)
		})
	}
}

func TestDeviceAsksForABlockVolume(t *testing.T) {
	bundle := parse(t, object("Pod", "w", "volumes: [{name: v, persistentVolumeClaim: {claimName: c}}, {name: i, csi: {driver: d}}], containers: [{volumeDevices: [{name: v}]}]"))
	equal(t, bundle.Workloads[0].Request(0).Volumes, []structs.VolumeRequest{
		{Name: "v", Source: "c", Widest: true, Capability: structs.Capability{AttachmentMode: structs.BlockDevice}},
	})
	warns(t, bundle, "an inline csi volume needs level 2")
}

func TestMissingListsWhatVolumesNeed(t *testing.T) {
	withSecret := func(name string, isDefault bool) string {
		return class(name, "d", isDefault) + "parameters: {csi.storage.k8s.io/node-stage-secret-name: " + name + "}"
	}
	bundle := parse(t, withSecret("unused", false), withSecret("used", true), statefulSet(""),
		claim("a", "1", "storageClassName: x, dataSource: {kind: PersistentVolumeClaim, name: gone}"),
		claim("b", "1", "storageClassName: x, dataSource: {kind: PersistentVolumeClaim, name: a}"),
		claim("c", "1", "storageClassName: x, dataSourceRef: {kind: VolumeSnapshot, name: monday}"))
	equal(t, bundle.Volumes[1].Source, structs.ContentSource{Volume: "a"})
	for i := range bundle.Missing {
		bundle.Missing[i].Warning = spec.Warning{}
	}
	equal(t, bundle.Missing, []spec.Missing{
		{Volume: structs.VolumeKey{Namespace: "default", ID: "gone"}},
		{Snapshot: structs.SnapshotKey{Namespace: "default", ID: "monday"}},
		{Secret: structs.SecretRef{Namespace: "default", Name: "used"}},
	})
	equal(t, len(parse(t, claim("c", "1", "dataSourceRef: {kind: Image, name: x}")).Missing), 1)
}

func TestAnchorsAndMergesAreFollowed(t *testing.T) {
	bundle := parse(t, "kind: PersistentVolumeClaimList\nitems:\n"+
		"- {metadata: {name: a}, spec: &s {accessModes: [ReadWriteOnce], storageClassName: x}}\n"+
		"- {metadata: {name: b}, spec: {<<: *s, storageClassName: z}}")
	equal(t, []structs.ClassID{bundle.Volumes[0].Class, bundle.Volumes[1].Class}, []structs.ClassID{"x", "z"})
}

func TestBadManifestIsRefusedWithLineAndCause(t *testing.T) {
	checkRefusals(t, map[string]refusal{
		"near kind":    {object("Deploymnet", "w", ""), 1, `did you mean "Deployment"`},
		"no kind":      {"apiVersion: v1\nmetadata: {name: a}", 1, "has no kind"},
		"no name":      {"kind: Pod\nmetadata: {}", 2, "needs a metadata.name"},
		"near key":     {claim("c", "1", "storageclassName: x"), 3, `did you mean "storageClassName"`},
		"near in pod":  {object("Pod", "w", "containers: [{volumeMounts: [{name: v, readonly: true}]}]"), 3, `did you mean "readOnly"`},
		"unknown mode": {strings.Replace(claim("c", "1", ""), "Once", "Onec", 1), 3, `did you mean "ReadWriteOnce"`},
		"no mode":      {object("PersistentVolumeClaim", "c", ""), 3, "at least one mode"},
		"unit":         {claim("c", "10GB", ""), 3, "is not a size"},
		"twice":        {claim("c", "1", "") + "metadata: {name: d}", 4, "given twice"},
		"redeclared":   {claim("c", "1", "") + "---\n" + claim("c", "2", ""), 5, "declared twice"},
		"wrong type":   {object("Deployment", "w", "replicas: many"), 3, "whole number"},
		"no source":    {object("PersistentVolume", "p", "accessModes: [ReadWriteOnce]"), 3, "needs a source"},
		"two sources":  {volume("p", "1", "nfs: {server: a}"), 3, "both csi and nfs"},
		"no handle":    {object("PersistentVolume", "p", "csi: {driver: d}"), 3, "needs a volumeHandle"},
		"base64":       {"kind: Secret\nmetadata: {name: s}\ndata: {a: '!'}", 3, "not base64"},
		"indentation":  {"\nkind: Pod\nmetadata:\n  name: a\nspec:\n  volumes: []\n containers: []\nstatus: {}", 7, "check the indentation"},
		"open bracket": {"kind: Pod\nmetadata: {name: a\nspec: {}", 2, "invalid YAML"},
		"open quote":   {"kind: Pod\nmetadata:\n  name: \"a\nspec: {}\n", 3, "unexpected end of stream"},
		"control":      {"kind: Pod\nmetadata:\n  name: a\x01\nspec: {}", 3, "control characters"},
		"no anchor":    {"kind: Pod\nmetadata: *a", 2, "names no anchor"},
		"helm action":  {"kind: Pod\n{{- if .Values.on }}\nspec: {}\n{{- end }}", 2, "unrendered template"},
		"helm value":   {"kind: Pod\nmetadata:\n  name: {{ .Release.Name }}", 3, "unrendered template"},
		"helm suffix":  {"kind: Pod\nmetadata:\n  name: a-{{ name }}", 3, "unrendered template"},
	})
}

// Version 4 of the YAML library refuses each of these, and version 3 reads them.
func TestLenientYAMLIsRead(t *testing.T) {
	for _, extra := range []string{`a: "it\'s"`, "a: [cat, -, b]", "a:\n  b: {c: {\nd: e}}", `a: "b"# comment`} {
		equal(t, allocations(parse(t, object("Pod", "p", "")+extra)), []string{"p.p[0]"})
	}
}
