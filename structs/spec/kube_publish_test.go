package spec_test

import (
	"testing"

	"github.com/volclaim/volclaim/structs"
)

const oneClaim = "volumes: [{name: v, persistentVolumeClaim: {claimName: c}}]"

func TestClaimsCarryThePodsGroupAndWhatDiffersFromTheDefaultPod(t *testing.T) {
	type options = structs.PublishOptions
	deployment := func(pod string) string {
		return object("Deployment", "web", "template: {spec: {"+oneClaim+", "+pod+"}}")
	}
	for name, test := range map[string]struct {
		text string
		want *options
	}{
		"nothing":      {deployment("serviceAccountName: default, securityContext: {runAsGroup: 1, supplementalGroups: [2]}"), nil},
		"an account":   {deployment("serviceAccount: billing"), &options{Pod: structs.Pod{ServiceAccount: "billing"}}},
		"root's group": {deployment("securityContext: {fsGroup: 0}"), &options{FSGroup: &structs.FSGroup{}}},
		"a change policy": {deployment("securityContext: {fsGroup: 7, fsGroupChangePolicy: OnRootMismatch}"),
			&options{FSGroup: &structs.FSGroup{GID: 7, OnRootMismatch: true}}},
		"a device":   {deployment("securityContext: {fsGroup: 7}, containers: [{volumeDevices: [{name: v}]}]"), &options{}},
		"a bare pod": {object("Pod", "app, uid: abc", oneClaim), &options{Pod: structs.Pod{Name: "app", UID: "abc"}}},
		"ordinals":   {statefulSet("ordinals: {start: 5}"), &options{Pod: structs.Pod{Name: "db-5"}}},
	} {
		t.Run(name, func(t *testing.T) {
			bundle := parseFor(t, stateWith(t), test.text)
			warns(t, bundle)
			equal(t, bundle.Workloads[0].Request(0).Volumes[0].Publish, test.want)
		})
	}
}

func TestEachReplicaGetsItsOwnInlineVolumeWithTheSecretOfItsNamespace(t *testing.T) {
	bundle := parseFor(t, stateWith(t), object("Deployment", "web, namespace: shop", "replicas: 2, template: {spec: {volumes: [{name: keys, csi: "+
		"{driver: d, fsType: xfs, readOnly: true, volumeAttributes: {path: a}, nodePublishSecretRef: {name: login, namespace: other}}}]}}"))
	warns(t, bundle, `"namespace"`)
	request, login := bundle.Workloads[0].Request(1), structs.SecretRef{Namespace: "shop", Name: "login"}
	equal(t, request.TemplateVolumes(), []structs.VolumeSpec{{
		Namespace: "shop", ID: "web-1-keys", Owner: request.Owner.ID, Inline: true, Plugin: "d", ReadOnly: true,
		Capabilities: []structs.Capability{fileSystem(structs.SingleNodeWriter)}, Mount: structs.MountOptions{FSType: "xfs"},
		Context: map[string]string{"path": "a"},
		Secrets: structs.Secrets{Refs: map[structs.SecretUse]structs.SecretRef{structs.SecretForPublish: login}},
	}})
	equal(t, len(bundle.Missing), 1)
	equal(t, bundle.Missing[0].Secret, login)
}

func TestDriverIsReadAndWhatItCantHaveIsNamed(t *testing.T) {
	bundle := parseFor(t, stateWith(t), object("CSIDriver", "plain", ""),
		object("CSIDriver", "both", "attachRequired: true, volumeLifecycleModes: [Persistent, Ephemeral], fsGroupPolicy: None"),
		object("CSIDriver", "d", "attachRequired: false, podInfoOnMount: true, fsGroupPolicy: File, volumeLifecycleModes: [Ephemeral], "+
			"tokenRequests: [{audience: vault}], requiresRepublish: true"), class("fast", "d", false))
	equal(t, bundle.Drivers, []structs.Driver{
		{Plugin: "plain", Lifecycle: structs.LifecyclePersistent},
		{Plugin: "both", FSGroupPolicy: structs.FSGroupNever},
		{Plugin: "d", SkipAttach: true, PodInfo: true, FSGroupPolicy: structs.FSGroupAlways, Lifecycle: structs.LifecycleInline},
	})
	warns(t, bundle, "tokenRequests is skipped", "requiresRepublish is skipped", "lacks Persistent")

	stored, pod := stateWith(t, &structs.RegisterDrivers{Drivers: bundle.Drivers}), object("Pod", "app", "volumes: [{name: v, csi: {driver: plain}}]")
	warns(t, parseFor(t, stored, pod), "lacks Ephemeral")
	warns(t, parseFor(t, stored, pod, object("CSIDriver", "plain", "volumeLifecycleModes: [Ephemeral]")))
}

func TestWhatTheFirstLevelLacksOfAPodIsNamed(t *testing.T) {
	bundle := parse(t, object("CSIDriver", "d", ""), object("Pod", "app", oneClaim+", securityContext: {fsGroup: 1}, containers: [{securityContext: {fsGroup: 2}}]"))
	warns(t, bundle, "not in a container's", `CSIDriver "d" is skipped: it needs level 2`, "fsGroup is skipped: it needs level 2")
	equal(t, bundle.Workloads[0].Request(0).Volumes[0].Publish, nil)
}

func TestCSINodeTakesItsTopologyFromItsNodesLabels(t *testing.T) {
	csiNode := func(name, count string) string {
		return object("CSINode", name, "drivers: [{name: d, nodeID: i-"+name+", topologyKeys: [zone], allocatable: {count: "+count+"}}]")
	}
	bundle := parse(t, csiNode("a", "2"), csiNode("b", "0"), object("Node", "a, labels: {zone: east, arch: arm}", ""))
	equal(t, bundle.CSINodes, []structs.NodeReport{
		{ID: "a", Plugins: []structs.PluginReport{{ID: "d", Healthy: true, MaxVolumes: 2, Topology: structs.Topology{"zone": "east"}}}},
		{ID: "b", Plugins: []structs.PluginReport{{ID: "d", Message: "its CSINode allows no volume", ReachesAll: true}}},
	})
	warns(t, bundle, "each nodeID is skipped", `node "b" is taken to reach every volume`)
	equal(t, bundle.Nodes, nil)
}

func TestBadPodOptionsAndDriversAreRefused(t *testing.T) {
	secured := func(text string) string { return object("Pod", "app", oneClaim+", securityContext: {"+text+"}") }
	checkRefusals(t, map[string]refusal{
		"a huge group":     {secured("fsGroup: 4294967296"), 3, "above the limit"},
		"a negative group": {secured("fsGroup: -1"), 3, "must not be negative"},
		"a misspelt group": {secured("fsGruop: 1"), 3, `did you mean "fsGroup"`},
		"a change policy":  {secured("fsGroupChangePolicy: Never"), 3, "OnRootMismatch"},
		"no driver":        {object("Pod", "app", "volumes: [{name: v, csi: {readOnly: true}}]"), 3, "needs a driver"},
		"an inline device": {object("Pod", "app", "volumes: [{name: v, csi: {driver: d}}], containers: [{volumeDevices: [{name: v}]}]"), 3, "is a file system"},
		"a group policy":   {object("CSIDriver", "d", "fsGroupPolicy: Files"), 3, `did you mean "File"`},
		"a driver twice":   {object("CSINode", "a", "drivers: [{name: d}, {name: d}]"), 1, "twice"},
	})
}
