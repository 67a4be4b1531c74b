package control

import (
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/volclaim/volclaim/structs"
)

func templated(id structs.VolumeID, template string) structs.VolumeSpec {
	s := spec(id)
	s.Parameters = map[string]string{"subDir": template}
	return s
}

func TestCreateNamesTheVolumeForATemplateOrOnRequest(t *testing.T) {
	asking, ofClass := templated("x", "plain"), templated("x", "plain")
	asking.SendMetadata, ofClass.Plugin, ofClass.Class = true, "", "asking"
	for _, test := range []struct {
		spec  structs.VolumeSpec
		named bool
	}{
		{templated("x", "${pvc.metadata.namespace}/${pvc.metadata.name}"), true}, {templated("x", "${pv.metadata.name}"), true},
		{templated("x", "${.PVC.name}"), true}, {templated("x", "owner={{ .PVCNamespace }}"), true},
		{asking, true}, {ofClass, true}, {templated("x", "plain"), false}, {templated("x", "${HOME}/pvc.d"), false},
	} {
		r := newRig(t, Config{})
		r.do(healthy("a", allFeatures), &structs.RegisterClass{Class: structs.Class{ID: "asking", Plugin: "disk", SendMetadata: true}}, register(test.spec))
		first := r.answer(OpCreate, ended(Unknown)).Call
		r.elect()
		r.pass(time.Second)
		want := maps.Clone(test.spec.Parameters)
		if test.named {
			maps.Copy(want, map[string]string{
				"csi.storage.k8s.io/pvc/name": "x", "csi.storage.k8s.io/pvc/namespace": "default", "csi.storage.k8s.io/pv/name": first.Name,
			})
		}
		if diff := cmp.Diff(want, first.Parameters) + cmp.Diff(want, r.answer(OpCreate, ended(Retry)).Call.Parameters); diff != "" {
			t.Error(diff)
		}
	}
}

func TestTemplateWaitsForTheLevelThatFillsIt(t *testing.T) {
	r := newRigAt(t, 1, Config{})
	r.do(healthy("a", allFeatures), register(templated("x", "${pvc.metadata.name}")))
	if r.wantOpen(); !strings.Contains(r.volume("x").Status.Failure.Message, `"subDir" is a template, which needs level 2`) {
		t.Errorf("status shows %v", r.volume("x").Status.Failure)
	}
	r.do(&structs.RaiseLevel{To: 2})
	if call := r.answer(OpCreate, ended(Retry)).Call; call.Parameters["csi.storage.k8s.io/pvc/name"] != "x" {
		t.Errorf("the call is %+v", call)
	}
}

func TestNamesThatASpecSpellsOutAreKeptAtAnyLevel(t *testing.T) {
	for _, level := range []structs.Level{1, 2} {
		r, x := newRigAt(t, level, Config{}), templated("x", "${pvc.metadata.name}")
		x.Parameters["csi.storage.k8s.io/pvc/name"] = "own"
		r.do(healthy("a", allFeatures), register(x))
		if call := r.answer(OpCreate, ended(Retry)).Call; call.Parameters["csi.storage.k8s.io/pvc/name"] != "own" {
			t.Errorf("at level %d, the call is %+v", level, call)
		}
	}
}

func TestCreationThatBeganAtLevel1KeepsItsArguments(t *testing.T) {
	r, x := newRigAt(t, 1, Config{}), templated("x", "${pvc.metadata.name}")
	r.do(healthy("a", allFeatures), register(x))
	r.do(&structs.BeginCreate{Volume: r.volume("x").Ref()}, &structs.RaiseLevel{To: 2}, register(x))
	if diff := cmp.Diff(x.Parameters, r.answer(OpCreate, ended(Retry)).Call.Parameters); diff != "" {
		t.Error(diff)
	}
}

func TestNameThatCouldLeadToAnotherDirectoryFillsNoTemplate(t *testing.T) {
	for _, id := range []structs.VolumeID{".", "..", "a/b", `a\b`, "a#b", "${pv.metadata.name}"} {
		r := newRig(t, Config{})
		r.do(healthy("a", allFeatures), register(templated(id, "${pvc.metadata.name}")))
		if r.wantOpen(); !r.volume(id).Status.Failure.Final {
			t.Errorf("volume %q has not failed", id)
		}
	}
}
