package control

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/volclaim/volclaim/structs"
)

func zones(names string) (places []structs.Topology) {
	for name := range strings.FieldsSeq(names) {
		places = append(places, structs.Topology{"zone": name})
	}
	return places
}

// inZone reports a node that has its zone's name. Only node a runs a controller.
func inZone(name string, extra structs.Features) structs.Command {
	features := structs.FeatureNeedsController | extra
	if name == "a" {
		features |= allFeatures | structs.FeatureClone
	}
	return report(structs.NodeID(name), structs.PluginReport{Healthy: true, Features: features, Topology: zones(name)[0]})
}

func selectNode(node structs.NodeID, id structs.VolumeID) structs.Command {
	return &structs.SelectNode{Node: node, Volumes: []structs.VolumeKey{key(id)}}
}

func wantOffer(t *testing.T, call *Call, requisite, preferred string) {
	t.Helper()
	if got, want := fmt.Sprint(call.Topologies, call.Preferred), fmt.Sprint(zones(requisite), zones(preferred)); got != want {
		t.Errorf("the call requires and prefers %s, want %s", got, want)
	}
}

func TestCreateOffersEachAllowedZoneWithTheBestFirst(t *testing.T) {
	for name, test := range map[string]struct {
		// node is chosen for a first-use volume. Without one, the binding is immediate.
		node                 structs.NodeID
		features             structs.Features
		level1, withoutClass bool
		allowed, liked       string
		source               structs.ContentSource
		requisite, preferred string
	}{
		"first use":             {node: "b", requisite: "b a c", preferred: "b a c"},
		"first use, restricted": {node: "c", allowed: "b c d", requisite: "c b", preferred: "c b"},
		"strict":                {node: "b", features: structs.FeatureStrictTopology, requisite: "b", preferred: "b"},
		"level 1":               {node: "b", level1: true, requisite: "b"},
		"immediate":             {requisite: "a b c", preferred: "a b c"},
		"immediate, restricted": {allowed: "b c", liked: "c", requisite: "c b", preferred: "c b"},
		"no node is allowed":    {allowed: "d", requisite: "d"},
		"declared in full":      {withoutClass: true},
		"clone":                 {source: structs.ContentSource{Volume: "origin"}, requisite: "c", preferred: "c"},
		"clone without a class": {withoutClass: true, source: structs.ContentSource{Volume: "origin"}, requisite: "c", preferred: "c"},
		"restore":               {source: structs.ContentSource{Snapshot: "monday"}, requisite: "c", preferred: "c"},
		"restore elsewhere":     {source: structs.ContentSource{Snapshot: "monday"}, allowed: "b", requisite: "b", preferred: "b"},
	} {
		t.Run(name, func(t *testing.T) {
			level := structs.NewestLevel()
			if test.level1 {
				level = 1
			}
			r, x := newRigAt(t, level, Config{}), spec("x")
			r.do(inZone("a", test.features), inZone("b", test.features), inZone("c", test.features), register(spec("origin")))
			r.answer(OpCreate, Reply{Outcome: Done, ExternalID: "origin", Topologies: zones("c")})
			r.do(&structs.CreateSnapshot{Volume: key("origin"), ID: "monday"})
			r.answer(OpSnapshot, Reply{Outcome: Done, ExternalID: "monday", Ready: true})

			class := structs.Class{ID: "zonal", Plugin: "disk", Topologies: zones(test.allowed)}
			if x.Source, x.PreferredTopologies = test.source, zones(test.liked); !test.withoutClass {
				x.Plugin, x.Class = "", class.ID
			}
			if test.node != "" {
				class.Binding = structs.BindOnFirstUse
			}
			if r.do(&structs.RegisterClass{Class: class}, register(x)); test.node != "" {
				r.do(selectNode(test.node, "x"))
			}
			wantOffer(t, r.answer(OpCreate, ended(Retry)).Call, test.requisite, test.preferred)
		})
	}
}

func TestOfferGainsANewZoneOnlyWhileNoDiskCanExist(t *testing.T) {
	for outcome, want := range map[Outcome]string{Final: "a b", NotFound: "a b", Unknown: "a", Retry: "a"} {
		r, x := newRig(t, Config{}), spec("x")
		x.Binding = structs.BindImmediately
		r.do(inZone("a", 0), register(x))
		r.answer(OpCreate, ended(outcome))
		r.do(inZone("b", 0))
		r.elect()
		r.pass(time.Hour)
		wantOffer(t, r.answer(OpCreate, ended(Retry)).Call, want, want)
	}
}

func TestOfferIsBoundedAndLeavesOutNodesWithOtherKeys(t *testing.T) {
	r, x := newRig(t, Config{}), spec("x")
	x.Binding = structs.BindOnFirstUse
	nodes := []structs.Command{inZone("a", 0), report("upgraded", structs.PluginReport{Healthy: true, Topology: structs.Topology{"rack": "1"}})}
	for i := range 300 {
		nodes = append(nodes, inZone(fmt.Sprint("z", i), 0))
	}
	r.do(append(nodes, register(x), selectNode("z99", "x"))...)
	offered := r.answer(OpCreate, ended(Retry)).Call.Topologies
	if len(offered) != 256 || offered[0]["zone"] != "z99" || strings.Contains(fmt.Sprint(offered), "rack") {
		t.Errorf("%d places are offered: %v", len(offered), offered)
	}
}
