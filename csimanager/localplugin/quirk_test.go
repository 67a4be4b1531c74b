//go:build linux

package localplugin

import (
	"context"
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/container-storage-interface/spec/lib/go/csi"

	"github.com/volclaim/volclaim/internal/testkit/mounttest"
)

// A test of a caller against a quirk shows nothing unless the quirk has an effect. Each function here reports
// whether it saw that effect, through a node in zone a of a cloud that has a zone b too.
var quirkEffects = map[Quirk]func(a *host) bool{
	SubDirectory: func(a *host) bool {
		req := request("data", files(singleNodeWriter))
		req.Parameters = map[string]string{"subDir": "${pvc.metadata.name}/${pv.metadata.name}", kubernetesPrefix + "pvc/name": "photos"}
		d, _ := a.createFrom(req)
		return d.id == "vol-photos/${pv.metadata.name}"
	},
	NeedsPod:     (*host).refusesToMount,
	NeedsFSType:  (*host).refusesToMount,
	NeedsSecrets: func(a *host) bool { return errOf(a.createFrom(in("data"))) != nil },
	PassingErrors: func(a *host) bool {
		return errOf(a.createFrom(in("data"))) != nil && errOf(a.createFrom(in("data"))) == nil
	},
	Regional: func(a *host) bool {
		d, err := a.createFrom(in("two", zone("a"), zone("b")))
		return err == nil && a.attachTo("b", d, false) == nil && errOf(a.createFrom(in("one", zone("a")))) != nil
	},
	IgnoresPreference: func(a *host) bool {
		d, err := a.createFrom(in("data", zone("a"), zone("b")))
		return err == nil && a.attach(d) != nil
	},
	ZonalSources: func(a *host) bool {
		d, err := a.createFrom(in("data", zone("b")))
		clone := from(source{VolumeID: d.id}, "clone", d.capability)
		clone.AccessibilityRequirements = in("", zone("a")).GetAccessibilityRequirements()
		return err == nil && errOf(a.createFrom(clone)) != nil
	},
	DeniesValidation: func(a *host) bool { return !a.confirms(a.create("data", files(singleNodeWriter))) },
	ValidatesOnlyItsOwn: func(a *host) bool {
		must(a.t, os.Mkdir(a.store().volumeContent("older").files, 0o700))
		d := a.create("data", files(singleNodeWriter))
		return a.confirms(d) && errOf(a.ValidateVolumeCapabilities(a.t.Context(), &csi.ValidateVolumeCapabilitiesRequest{
			VolumeId: "older", VolumeCapabilities: []*csi.VolumeCapability{d.capability},
		})) != nil
	},
	WritableDevices: func(a *host) bool {
		mounttest.RequireLoop(a.t)
		return a.writesThroughReadOnlyTarget(a.create("data", block(singleNodeWriter)), writeDevice)
	},
	IgnoresReadOnly: func(a *host) bool {
		return a.writesThroughReadOnlyTarget(a.create("data", files(singleNodeWriter)), write)
	},
	IgnoresSource: func(a *host) bool {
		d := a.create("data", files(singleNodeWriter))
		reply, err := a.CreateVolume(a.t.Context(), from(source{VolumeID: d.id}, "clone", d.capability))
		return err == nil && reply.GetVolume().GetContentSource() == nil
	},
	SlowCopies: func(a *host) bool {
		// Asked directly, since a cancelled call would never reach the server.
		cancelled, cancel := context.WithCancel(a.t.Context())
		cancel()
		clone := from(source{VolumeID: "data"}, "clone", files(singleNodeWriter))
		return (&plugin{Config: a.config}).actOut(cancelled, "CreateVolume", "", clone) != nil
	},
}

func (h *host) refusesToMount() bool {
	mounttest.Require(h.t)
	d := h.create("data", files(singleNodeWriter))
	defer h.unmount(d)
	return errors.Join(h.attach(d), h.stage(d), h.publish(d, "t", false)) != nil
}

func (h *host) writesThroughReadOnlyTarget(d disk, write func(path, text string) error) bool {
	mounttest.Require(h.t)
	must(h.t, h.attach(d), h.stage(d), h.publish(d, "t", true))
	defer h.unmount(d)
	return write(h.path(d, "t"), "overwritten") == nil
}

func TestEachQuirkHasItsEffectOnlyWhenAskedFor(t *testing.T) {
	for _, quirk := range quirks {
		t.Run(string(quirk), func(t *testing.T) {
			for _, asked := range [][]Quirk{{quirk}, nil} {
				c := newCloud(t)
				c.start("b", Config{Topology: zone("b")})
				if got := quirkEffects[quirk](c.start("a", Config{Topology: zone("a"), Quirks: asked})); got != (asked != nil) {
					t.Errorf("with the quirks %v, the effect is %t", asked, got)
				}
			}
		})
	}
}

func TestUnknownQuirkIsRefused(t *testing.T) {
	if _, err := newPlugin(Config{Root: t.TempDir(), Quirks: []Quirk{"regonal"}}); err == nil || !strings.Contains(err.Error(), "regional") {
		t.Errorf("got %v, want an error that lists the quirks", err)
	}
}
