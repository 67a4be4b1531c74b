package limits_test

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/volclaim/volclaim/internal/limits"
	"github.com/volclaim/volclaim/internal/wire"
	"github.com/volclaim/volclaim/structs"
)

func text(bytes int) string { return strings.Repeat("x", bytes) }

func register(change func(*structs.VolumeSpec)) structs.Command {
	spec := structs.VolumeSpec{ID: "v"}
	change(&spec)
	return &structs.RegisterVolumes{Volumes: []structs.VolumeSpec{spec}}
}

func reportOf(plugins ...structs.PluginReport) structs.Command {
	return &structs.ReportNodes{Nodes: []structs.NodeReport{{ID: "n", Plugins: plugins}}}
}

func entries(n int) map[string]string {
	m := make(map[string]string, n)
	for i := range n {
		m[fmt.Sprint(i)] = ""
	}
	return m
}

// filling returns a map that counts as the given number of bytes.
func filling(bytes int) map[string]string { return map[string]string{"k": text(bytes - 2)} }

func TestEachLimitAdmitsItsValueAndNoMore(t *testing.T) {
	for _, c := range []struct {
		names   string
		limit   int
		command func(n int) structs.Command
	}{
		{"volume.id", 1024, func(n int) structs.Command {
			return &structs.DeleteVolume{Volume: structs.VolumeKey{ID: structs.VolumeID(text(n))}}
		}},
		{"failure.message", 64 << 10, func(n int) structs.Command { return &structs.FailClaim{Failure: structs.Failure{Message: text(n)}} }},
		{`node "n": plugin "p": the field message`, 64 << 10, func(n int) structs.Command {
			return reportOf(structs.PluginReport{ID: "p", Message: text(n)})
		}},
		{`node "n": the field plugins`, 256, func(n int) structs.Command { return reportOf(make([]structs.PluginReport, n)...) }},
		{"topology", 512, func(n int) structs.Command { return reportOf(structs.PluginReport{Topology: entries(n)}) }},
		{"topology", 64 << 10, func(n int) structs.Command { return reportOf(structs.PluginReport{Topology: filling(n)}) }},
		{`node "n"`, 16, func(n int) structs.Command {
			return &structs.ReportNodes{Nodes: slices.Repeat([]structs.NodeReport{{ID: "n"}}, n)}
		}},
		{"owners", 2_000_000, func(n int) structs.Command { return &structs.Release{Owners: make([]structs.OwnerID, n)} }},
		{"requests", 200_000, func(n int) structs.Command { return &structs.Reserve{Requests: make([]structs.Request, n)} }},
		{"claims", 200_000, func(n int) structs.Command {
			reserve := &structs.Reserve{}
			for volumes := range slices.Chunk(make([]structs.VolumeRequest, n), 1000) {
				reserve.Requests = append(reserve.Requests, structs.Request{Volumes: volumes})
			}
			return reserve
		}},
		{`volume "v": the field parameters`, 512 << 10, func(n int) structs.Command {
			return register(func(v *structs.VolumeSpec) { v.Parameters = filling(n) })
		}},
		{"context", 512 << 10, func(n int) structs.Command {
			return register(func(v *structs.VolumeSpec) { v.ExternalID, v.Context = "e", filling(n) })
		}},
		{"parameters", 8192, func(n int) structs.Command { return &structs.CreateSnapshot{Parameters: entries(n)} }},
		{`class "c": the field topologies`, 8192, func(n int) structs.Command {
			return &structs.RegisterClass{Class: structs.Class{ID: "c", Topologies: make([]structs.Topology, n)}}
		}},
		{"capabilities", 1024, func(n int) structs.Command {
			return register(func(v *structs.VolumeSpec) { v.Capabilities = make([]structs.Capability, n) })
		}},
		{"mount.flags", 32 << 10, func(n int) structs.Command {
			return register(func(v *structs.VolumeSpec) { v.Mount.Flags = []structs.Secret{structs.NewSecret(text(n - 1))} })
		}},
	} {
		if err := limits.Check(c.command(c.limit)); err != nil {
			t.Errorf("%s at its limit: %v", c.names, err)
		}
		err := limits.Check(c.command(c.limit + 1))
		if said := fmt.Sprint(err); !errors.Is(err, structs.ErrInvalid) || !strings.Contains(said, c.names) || !strings.Contains(said, fmt.Sprint("limit is ", c.limit)) {
			t.Errorf("%s beyond its limit: %v", c.names, err)
		}
	}
}

// eachText sets each text that v can hold to the value in turn, and calls try.
func eachText(v reflect.Value, path, value string, try func(path string)) {
	defer v.SetZero()
	switch {
	case v.Type() == reflect.TypeFor[structs.Secret]():
		v.Set(reflect.ValueOf(structs.NewSecret(value)))
		try(path)
	case v.Kind() == reflect.String:
		v.SetString(value)
		try(path)
	case v.Kind() == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		eachText(v.Elem(), path, value, try)
	case v.Kind() == reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		eachText(v.Index(0), path, value, try)
	case v.Kind() == reflect.Map:
		key, element := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
		for _, half := range []reflect.Value{key, element} {
			eachText(half, path, value, func(path string) {
				v.Set(reflect.MakeMap(v.Type()))
				v.SetMapIndex(key, element)
				try(path)
			})
		}
	case v.Kind() == reflect.Struct:
		for i := range v.NumField() {
			eachText(v.Field(i), path+"."+v.Type().Field(i).Name, value, try)
		}
	}
}

func TestEveryTextOfEveryCommandIsBoundedAndErrorsStayShort(t *testing.T) {
	large, huge := text(1<<20), text(limits.CommandBytes+1)
	for name, command := range wire.Commands() {
		value := large
		if name == "finish-create" || name == "finish-attach" || name == "finish-sweep" {
			value = huge
		}
		eachText(reflect.ValueOf(command).Elem(), string(name), value, func(path string) {
			if err := limits.Check(command); !errors.Is(err, structs.ErrInvalid) || len(err.Error()) > 512 {
				t.Errorf("%s: %.600v", path, err)
			}
		})
	}
}

func TestTextForAPluginMustBeUTF8AndIsNotShown(t *testing.T) {
	tried := 0
	for _, command := range []structs.Command{
		&structs.RegisterVolumes{}, &structs.RegisterClass{}, &structs.CreateSnapshot{}, &structs.Reserve{}, &structs.ReportNodes{},
	} {
		eachText(reflect.ValueOf(command).Elem(), fmt.Sprintf("%T", command), text(64)+"hunter2\xff", func(path string) {
			if !slices.Contains([]string{"Parameters", "Context", "Inline", "Flags", "Topology", "Topologies", "PreferredTopologies"}, path[strings.LastIndex(path, ".")+1:]) {
				return
			}
			tried++
			if err := limits.Check(command); !errors.Is(err, structs.ErrInvalid) || !strings.Contains(err.Error(), "UTF-8") || strings.Contains(err.Error(), "hunter2") {
				t.Errorf("%s: %v", path, err)
			}
		})
	}
	if tried < 30 {
		t.Errorf("only %d fields were tried", tried)
	}
}

func TestWhatNoPluginIsSentMayFillACommand(t *testing.T) {
	large := filling(30 << 20)
	existing := structs.VolumeSpec{ID: "v", ExternalID: "e", Parameters: large}
	for _, command := range []structs.Command{
		&structs.RegisterVolumes{Volumes: []structs.VolumeSpec{existing}}, &structs.FinishCreate{Context: large}, nil, (*structs.Reserve)(nil),
	} {
		if err := limits.Check(command); err != nil {
			t.Errorf("%T: %v", command, err)
		}
	}
	twice := slices.Repeat([]structs.Request{{Volumes: []structs.VolumeRequest{{Template: &existing}}}}, 2)
	if apart, together := limits.CheckBatch(twice, false), limits.CheckBatch(twice, true); apart != nil || !errors.Is(together, structs.ErrInvalid) {
		t.Errorf("in two commands: %v; in one: %v", apart, together)
	}
}
