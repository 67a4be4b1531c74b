package spec_test

import (
	"fmt"
	"testing"

	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
	"github.com/volclaim/volclaim/structs/spec"
)

// stateWith returns a state at the newest level after the commands.
func stateWith(t *testing.T, commands ...structs.Command) *state.Snapshot {
	t.Helper()
	s := state.NewStore().Snapshot()
	for _, command := range append([]structs.Command{&structs.RaiseLevel{To: structs.NewestLevel()}}, commands...) {
		var err error
		if s, err = s.With(command); err != nil {
			t.Fatal(err)
		}
	}
	return s
}

func parseFor(t *testing.T, s spec.State, texts ...string) *spec.Bundle {
	t.Helper()
	bundle, err := spec.Parse(files(texts...), spec.Options{State: s})
	if err != nil {
		t.Fatal(err)
	}
	return bundle
}

// boundVolume is a claim and the PersistentVolume that it names, which starts on line 5.
func boundVolume(labels, body string) string {
	return claim("c", "0", "volumeName: p") + "---\n" + object("PersistentVolume", "p, labels: {"+labels+"}", "accessModes: [ReadWriteOnce], "+body)
}

func affinity(terms string) string {
	return "nodeAffinity: {required: {nodeSelectorTerms: [" + terms + "]}}"
}

func withAffinity(terms string) string {
	return boundVolume("", "csi: {driver: d, volumeHandle: h}, "+affinity(terms))
}

func rules(list string) string { return "{matchExpressions: [" + list + "]}" }

func TestAffinityNeverAllowsANodeThatItRulesOut(t *testing.T) {
	const nodes = `
node "1" { plugin "d" { topology = { Zone = "a", rack = 1 } } }
node "2" { plugin "d" { topology = { Zone = "b", rack = 2 } } }
node "3" { plugin "d" { topology = { Zone = "b", rack = 3 } } }
node "4" { plugin "other" { topology = { Zone = "c" } } }`
	const notA, inA = "{key: zone, operator: NotIn, values: [a]}", "{key: zone, values: [a]}"
	for terms, want := range map[string]string{
		rules(notA):                                                   `[{"zone" = "b"}]`,
		rules("{key: zone, operator: Exists}"):                        `[{"zone" = "a"} {"zone" = "b"}]`,
		rules("{key: rack, operator: Gt, values: ['2']}"):             `[{"rack" = "3"}]`,
		rules("{key: rack, operator: Lt, values: ['2']}"):             `[{"rack" = "1"}]`,
		rules(notA + ", {key: zone, values: [a, x]}"):                 `[{"zone" = "x"}]`,
		rules(notA + ", {key: rack, values: ['7']}"):                  `[{"rack" = "7", "zone" = "b"}]`,
		rules(inA) + ", " + rules("{key: x, operator: DoesNotExist}"): `[{"zone" = "a"}]`,
		rules(inA) + ", {matchFields: [{key: metadata.name}]}":        `[{"zone" = "a"}]`,
		"{matchFields: [{key: metadata.name}]}":                       `[{"nodeaffinity" = "its matchFields"}]`,
		rules(inA) + ", {}":                                           `[{"zone" = "a"}]`,
	} {
		equal(t, fmt.Sprint(parse(t, withAffinity(terms), nodes).Volumes[0].Topologies), want)
	}

	bundle := parseFor(t, stateWith(t, &structs.ReportNodes{Nodes: parse(t, nodes).Nodes}), withAffinity(rules(notA)))
	equal(t, bundle.Disks[0].Volume.Topologies, []structs.Topology{{"zone": "b"}})
	warns(t, bundle, "only among the places that nodes report now")
	equal(t, parse(t, withAffinity(rules(notA))).Volumes[0].Topologies, []structs.Topology{{"zone": "NotIn [a]"}})

	checkRefusals(t, map[string]refusal{
		"contradiction": {withAffinity(rules(notA + ", " + inA)), 5, "no node can satisfy"},
		"no number":     {withAffinity(rules("{key: rack, operator: Gt, values: [a]}")), 7, "one whole number"},
	})
}

func TestInTreeVolumeIsTranslatedForItsDriver(t *testing.T) {
	const (
		gce, ebs, azure = "gcePersistentDisk: {pdName: d}", "awsElasticBlockStore: {volumeID: 'aws://a/vol-1'}", "azureDisk: {diskURI: /d}"
		zone, betaZone  = "topology.kubernetes.io/zone", "failure-domain.beta.kubernetes.io/zone"
	)
	inZone := affinity(rules("{key: " + betaZone + ", values: [z]}, {key: topology.kubernetes.io/region, values: [r]}"))
	for text, want := range map[string]string{
		boundVolume("", gce):                        `projects/UNSPECIFIED/zones/UNSPECIFIED/disks/d []`,
		boundVolume(zone+": eu-w1-a", gce):          `projects/UNSPECIFIED/zones/eu-w1-a/disks/d [{"topology.gke.io/zone" = "eu-w1-a"}]`,
		boundVolume(betaZone+": a-b-c__a-b-d", gce): `projects/UNSPECIFIED/regions/a-b/disks/d [{"topology.gke.io/zone" = "a-b-c"} {"topology.gke.io/zone" = "a-b-d"}]`,
		boundVolume(zone+": a", ebs):                `vol-1 [{"topology.ebs.csi.aws.com/zone" = "a"}]`,
		boundVolume("", ebs+", "+inZone):            `vol-1 [{"topology.ebs.csi.aws.com/zone" = "z"}]`,
		boundVolume(zone+": west-1", azure):         `/d [{"topology.disk.csi.azure.com/zone" = "west-1"}]`,
		boundVolume(zone+": '0'", azure):            `/d [{"topology.disk.csi.azure.com/zone" = ""}]`,
	} {
		v := parseFor(t, stateWith(t), text).Disks[0].Volume
		equal(t, fmt.Sprintf("%s %v", v.ExternalID, v.Topologies), want)
	}
	refusal{boundVolume(zone+": a-b-c__a-x-c", gce), 5, "zones of one region"}.check(t)
	warns(t, parse(t, boundVolume(zone+": a", "csi: {driver: d, volumeHandle: h}")), "the zone label")
}

func TestInTreeClassHasItsZonesAsTopologies(t *testing.T) {
	const allowed = "allowedTopologies: [{matchLabelExpressions: [{key: topology.kubernetes.io/zone, values: [a, b]}]}]\n"
	gce, zones := class("x", "kubernetes.io/gce-pd", false), "parameters: {zones: 'a, b'}\n"
	for _, text := range []string{gce + allowed, gce + zones} {
		c := parse(t, text).Classes[0]
		equal(t, c.Topologies, []structs.Topology{{"topology.gke.io/zone": "a"}, {"topology.gke.io/zone": "b"}})
		equal(t, c.Parameters, nil)
	}
	refusal{gce + allowed + zones, 1, "keep one"}.check(t)
}

func TestDiskThatIsInUseUnderAnEarlierIDStillTakesItsFile(t *testing.T) {
	const source = "gcePersistentDisk: {pdName: d}"
	text := boundVolume("topology.kubernetes.io/zone: a", source)
	node := structs.NodeReport{ID: "n", Plugins: []structs.PluginReport{
		{ID: "pd.csi.storage.gke.io", Healthy: true, Topology: structs.Topology{"topology.gke.io/zone": "a"}},
	}}
	for _, id := range []structs.ExternalID{"d", "projects/UNSPECIFIED/zones/UNSPECIFIED/disks/d"} {
		stored := parse(t, boundVolume("", source)).Volumes
		stored[0].ExternalID = id
		s := stateWith(t, &structs.ReportNodes{Nodes: []structs.NodeReport{node}}, &structs.RegisterVolumes{Volumes: stored},
			&structs.Reserve{Requests: []structs.Request{{Owner: structs.Owner{ID: "o"}, Node: "n", Volumes: []structs.VolumeRequest{{Source: "c"}}}}})
		s, err := s.With(&structs.RegisterDisks{Disks: parseFor(t, s, text).Disks})
		if err != nil {
			t.Fatal(err)
		}
		status := s.Volume(stored[0].Key()).Status
		equal(t, status.ExternalID, id)
		equal(t, status.Topologies, []structs.Topology{node.Plugins[0].Topology})
	}
	warns(t, parse(t, text), "needs level 2")
}

func TestDriversIDForADiskThatIsStoredUnderItsNameIsNoSecondDisk(t *testing.T) {
	s := stateWith(t, &structs.RegisterVolumes{Volumes: parse(t, boundVolume("", "gcePersistentDisk: {pdName: d}")).Volumes})
	for handle, want := range map[string]struct {
		id      structs.ExternalID
		warning string
	}{
		"projects/UNSPECIFIED/zones/a/disks/d": {"d", "is stored under its name"},
		"projects/shop/zones/a/disks/d":        {"projects/shop/zones/a/disks/d", "count as two disks"},
	} {
		bundle := parseFor(t, s, boundVolume("", "csi: {driver: pd.csi.storage.gke.io, volumeHandle: "+handle+"}"))
		equal(t, bundle.Disks[0].Volume.ExternalID, want.id)
		warns(t, bundle, want.warning)
	}
}
