package structs_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/volclaim/volclaim/structs"
)

func declaring(modes ...structs.AccessMode) *structs.VolumeSpec {
	spec := &structs.VolumeSpec{ID: "data", Plugin: "disk"}
	for _, mode := range modes {
		spec.Capabilities = append(spec.Capabilities, structs.Capability{AccessMode: mode, AttachmentMode: structs.FileSystem})
	}
	return spec
}

func held(mode structs.AccessMode, writers, readers int) (u structs.Usage) {
	u.CountClaim(&structs.Claim{Capability: structs.Capability{AccessMode: mode}}, writers)
	u.CountClaim(&structs.Claim{Capability: structs.Capability{AccessMode: mode}, ReadOnly: true}, readers)
	return u
}

func TestEachModeKeepsItsMaximums(t *testing.T) {
	const many = 9
	type maximums struct {
		mode                                   structs.AccessMode
		nodes, writableNodes, writers, readers int
		writerBesideReader                     bool
	}
	want := []maximums{
		{structs.SingleNodeReaderOnly, 1, 1, 0, 1, false},
		{structs.SingleNodeWriter, 1, 1, 1, 1, false},
		{structs.SingleNodeSingleWriter, 1, 1, 1, 1, false},
		{structs.SingleNodeMultiWriter, 1, 1, many, many, true},
		{structs.MultiNodeReaderOnly, many, many, 0, many, false},
		{structs.MultiNodeSingleWriter, many, 1, 1, many, true},
		{structs.MultiNodeMultiWriter, many, many, many, many, true},
	}
	var got []maximums
	for _, mode := range structs.AccessModes() {
		most := func(usage func(int) structs.Usage) (n int) {
			for n < many && usage(n+1).Valid(declaring(mode)) {
				n++
			}
			return n
		}
		attached := func(readOnly bool) func(int) structs.Usage {
			return func(n int) structs.Usage {
				u := held(mode, 0, 1)
				u.CountAttachment(&structs.Attachment{ReadOnly: readOnly, Features: structs.FeatureAttachReadOnly}, n)
				return u
			}
		}
		m := maximums{
			mode, most(attached(true)), most(attached(false)), most(func(n int) structs.Usage { return held(mode, n, 0) }),
			most(func(n int) structs.Usage { return held(mode, 0, n) }), held(mode, 1, 1).Valid(declaring(mode)),
		}
		if got = append(got, m); mode.ReaderOnly() != (m.writers == 0) {
			t.Errorf("%s has %d writers, and ReaderOnly is %v", mode, m.writers, mode.ReaderOnly())
		}
	}
	if !slices.Equal(got, want) {
		t.Errorf("got  %v\nwant %v", got, want)
	}
}

func TestFreeSlotsAreTheMaximumLessTheHolders(t *testing.T) {
	const alone, shared = structs.SingleNodeWriter, structs.MultiNodeMultiWriter
	capped := func(spec *structs.VolumeSpec, writers, readers int) *structs.VolumeSpec {
		spec.MaxWriters, spec.MaxReaders = structs.AtMost(writers), structs.AtMost(readers)
		return spec
	}
	for name, tc := range map[string]struct {
		spec  *structs.VolumeSpec
		usage structs.Usage
		free  string
	}{
		"unused":                           {declaring(alone), structs.Usage{}, "1 1"},
		"a writer takes the one claim":     {declaring(alone), held(alone, 1, 0), "0 0"},
		"so does a reader":                 {declaring(alone), held(alone, 0, 1), "0 0"},
		"many writers leave room for more": {declaring(shared), held(shared, 1000, 0), "unlimited unlimited"},
		"readers leave the writer's slot":  {declaring(structs.MultiNodeSingleWriter), held(structs.MultiNodeSingleWriter, 0, 5), "1 unlimited"},
		"reader-only has no writer":        {declaring(structs.MultiNodeReaderOnly), structs.Usage{}, "0 unlimited"},
		"unused, the widest mode counts":   {declaring(alone, shared), structs.Usage{}, "unlimited unlimited"},
		"held, the holder's mode counts":   {declaring(alone, shared), held(alone, 1, 0), "0 0"},
		"a maximum lowers the mode's":      {capped(declaring(shared), 3, 0), held(shared, 1, 0), "2 0"},
		"a maximum never raises it":        {capped(declaring(alone), 3, 3), structs.Usage{}, "1 1"},
	} {
		if got := fmt.Sprint(tc.usage.FreeWriters(tc.spec), tc.usage.FreeReaders(tc.spec)); got != tc.free {
			t.Errorf("%s: free writers and readers are %s, want %s", name, got, tc.free)
		}
	}
}
