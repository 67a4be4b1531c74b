package structs_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/volclaim/volclaim/structs"
)

func registering(change func(*structs.VolumeSpec)) structs.Command {
	spec := declaring(structs.SingleNodeWriter)
	change(spec)
	return &structs.RegisterVolumes{Volumes: []structs.VolumeSpec{*spec}}
}

func reserving(change func(*structs.Request)) structs.Command {
	request := structs.Request{Owner: structs.Owner{ID: "a"}, Node: "n1", Volumes: []structs.VolumeRequest{{Source: "data"}}}
	change(&request)
	return &structs.Reserve{Requests: []structs.Request{request}}
}

func TestInvalidCommandIsToldWhatIsWrong(t *testing.T) {
	type (
		spec    = structs.VolumeSpec
		request = structs.Request
	)
	reporting := func(plugins ...structs.PluginReport) structs.Command {
		return &structs.ReportNodes{Nodes: []structs.NodeReport{{ID: "n1", Plugins: plugins}}}
	}
	for saying, command := range map[string]structs.Command{
		"the volume's ID is missing":              registering(func(s *spec) { s.ID = "" }),
		"is 1025 bytes long; the limit is 1024":   registering(func(s *spec) { s.Name = strings.Repeat("x", 1025) }),
		`volume "data": it needs at least one`:    registering(func(s *spec) { s.Capabilities = nil }),
		`access mode "rwx" is not one of`:         registering(func(s *spec) { s.Capabilities[0].AccessMode = "rwx" }),
		"needs an access mode and an attachment":  registering(func(s *spec) { s.Capabilities[0].AttachmentMode = "" }),
		"an existing volume needs a plugin":       registering(func(s *spec) { s.Plugin, s.ExternalID = "", "vol-1" }),
		"writers or readers is negative":          registering(func(s *spec) { s.MaxReaders = structs.AtMost(-1) }),
		"(2 bytes) is above the maximum (1 bytes": registering(func(s *spec) { s.Capacity = structs.CapacityRange{MinBytes: 2, MaxBytes: 1} }),
		"not from both":                           registering(func(s *spec) { s.Source = structs.ContentSource{Snapshot: "s", Volume: "v"} }),
		"a clone of itself":                       registering(func(s *spec) { s.Source.Volume = s.ID }),
		`reclaim policy "recycle"`:                registering(func(s *spec) { s.Reclaim = "recycle" }),
		"needs a known use": registering(func(s *spec) {
			s.Secrets.Refs = map[structs.SecretUse]structs.SecretRef{"mount": {Name: "key"}}
		}),
		"the owner's ID is missing":               reserving(func(r *request) { r.Owner.ID = "" }),
		"the node to reserve on is missing":       reserving(func(r *request) { r.Node = "" }),
		`two of its volumes have the name "data"`: reserving(func(r *request) { r.Volumes = append(r.Volumes, r.Volumes[0]) }),
		"more than 1024 volumes":                  reserving(func(r *request) { r.Volumes = make([]structs.VolumeRequest, 1025) }),
		`the intent "append"`:                     reserving(func(r *request) { r.Volumes[0].Intent = "append" }),
		"needs a template":                        reserving(func(r *request) { r.Volumes[0].Ephemeral = true }),
		`allocation "a": volume "data": it needs`: reserving(func(r *request) { r.Volumes[0].Template = &spec{} }),
		"can't replace itself":                    reserving(func(r *request) { r.Replaces = "a" }),
		"a canary must name":                      reserving(func(r *request) { r.Canary = true }),
		`reports plugin "disk" twice`:             reporting(structs.PluginReport{ID: "disk"}, structs.PluginReport{ID: "disk"}),
		"volume limit is negative":                reporting(structs.PluginReport{ID: "disk", MaxVolumes: -1}),
		`class "fast": the plugin is missing`:     &structs.RegisterClass{Class: structs.Class{ID: "fast"}},
		`ID "a\tb" holds a character`:             &structs.RegisterClass{Class: structs.Class{ID: "a\tb"}},
		"the new size is missing":                 &structs.ExpandVolume{},
		"the fence's reason is missing":           &structs.FenceNode{Node: "n1"},
		"the epoch is too large":                  &structs.MarkRestored{Epoch: 1 << 63},
		"the failure's code is missing":           &structs.FinishValidate{Rejection: &structs.Failure{}},
		"the external ID is missing":              &structs.FinishCreate{},
	} {
		if err := (structs.Proposal{Command: command}).Validate(); !errors.Is(err, structs.ErrInvalid) || !strings.Contains(err.Error(), saying) {
			t.Errorf("got %v, want it to say %q", err, saying)
		}
	}
}

func TestIDMayBeAnyPrintableTextAndNothingElse(t *testing.T) {
	for id, valid := range map[structs.VolumeID]bool{
		"data[0]": true, "../a b/$(c)": true, "données": true, "می\u200cخواهم": true, "👩\u200d💻": true,
		"a\x00b": false, "a\nb": false, "\x1b[2J": false, "\u009b2J": false, "\u202eatad": false, "\xff": false,
	} {
		err := structs.Proposal{Command: registering(func(s *structs.VolumeSpec) { s.ID = id })}.Validate()
		if (err == nil) != valid || err != nil && strings.Contains(err.Error(), string(id)) {
			t.Errorf("%q gave %q", id, err)
		}
	}
}

func TestPluginsMessageIsStoredShortAndPrintable(t *testing.T) {
	got := structs.Failure{Message: "\x1b\n!" + strings.Repeat("é", 5000)}.Printable().Message
	if want := "  !" + strings.Repeat("é", 1022) + "…"; got != want {
		t.Errorf("got %q", got)
	}
}
