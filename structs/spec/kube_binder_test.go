package spec_test

import (
	"strings"
	"testing"

	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
	"github.com/volclaim/volclaim/structs/spec"
)

// registered returns an empty state with the files' classes, disks and volumes, and their bundle.
func registered(t *testing.T, texts ...string) (*state.Snapshot, *spec.Bundle) {
	t.Helper()
	bundle := parseFor(t, stateWith(t), texts...)
	var commands []structs.Command
	for _, class := range bundle.Classes {
		commands = append(commands, &structs.RegisterClass{Class: class})
	}
	return stateWith(t, append(commands, &structs.RegisterDisks{Disks: bundle.Disks}, &structs.RegisterVolumes{Volumes: bundle.Volumes})...), bundle
}

// outcome sums up what becomes of a claim's volume.
func outcome(v *structs.VolumeSpec) string {
	switch {
	case v.ExternalID != "":
		return "bound to " + string(v.ExternalID)
	case v.Unavailable != "" || v.Match != nil && !v.Match.OrCreate:
		return "waits"
	}
	return "created from " + v.Class.String()
}

func TestStateBindsEachClaimAsTheReaderDoesWithoutOne(t *testing.T) {
	for name, test := range bindingCases() {
		t.Run(name, func(t *testing.T) {
			s, _ := registered(t, test.files...)
			for _, v := range parse(t, test.files...).Volumes {
				equal(t, outcome(&s.Volume(v.Key()).Spec), outcome(&v))
			}
		})
	}
}

func TestPodGetsItsClaimsModeWhateverElseTheDiskHas(t *testing.T) {
	const all = "ReadWriteOncePod, ReadWriteOnce, ReadOnlyMany, ReadWriteMany"
	pod := object("Pod", "w", "volumes: [{name: v, persistentVolumeClaim: {claimName: c}}]")
	for _, test := range []struct {
		modes, source string
		want          structs.AccessMode
	}{
		{"ReadWriteOncePod", "", structs.SingleNodeSingleWriter},
		{"ReadWriteOnce, ReadOnlyMany", "", structs.SingleNodeMultiWriter},
		{"ReadWriteOnce, ReadOnlyMany", "readOnly: true", structs.MultiNodeReaderOnly},
	} {
		s, together := registered(t, pod, object("PersistentVolumeClaim", "c", "accessModes: ["+test.modes+"]"),
			object("PersistentVolume", "p", "accessModes: ["+all+"], csi: {driver: d, volumeHandle: h, "+test.source+"}"))
		_, alone := registered(t, pod)
		for _, bundle := range []*spec.Bundle{together, alone} {
			request := bundle.Workloads[0].Request(0)
			request.Node = "n"
			next, err := s.With(&structs.ReportNodes{Nodes: []structs.NodeReport{{ID: "n", Plugins: []structs.PluginReport{{ID: "d", Healthy: true}}}}})
			if err == nil {
				next, err = next.With(&structs.Reserve{Requests: []structs.Request{request}})
			}
			if err != nil {
				t.Fatal(err)
			}
			equal(t, next.Placement(request.Owner.ID).Claims[0].Capability.AccessMode, test.want)
		}
	}
}

func TestBoundClaimNeedsNoSource(t *testing.T) {
	s, bundle := registered(t, volume("p", "1Gi", ""), claim("c", "2Gi", "volumeName: p, dataSource: {kind: VolumeSnapshot, name: gone}"))
	equal(t, bundle.Missing, nil)
	warns(t, bundle, "asks for more than the 1073741824 bytes")
	equal(t, s.Disk("p").State, structs.DiskBound)
	equal(t, bundle.DiskPosition("p"), spec.Position{File: "f1", Line: 1})
}

func TestRecycleIsReadAsRetainWithAWarning(t *testing.T) {
	_, bundle := registered(t, volume("p", "1Gi", "persistentVolumeReclaimPolicy: Recycle"))
	equal(t, bundle.Disks[0].Volume.Reclaim, structs.ReclaimRetain)
	warns(t, bundle, "f1:3: Recycle is read as Retain")
}

func TestDiskThatNoStateCouldStoreIsRefusedWithItsLine(t *testing.T) {
	_, err := spec.Parse(files("\n"+volume("p", "1Gi", "storageClassName: "+strings.Repeat("x", 5000))), spec.Options{State: stateWith(t)})
	if err == nil || !strings.HasPrefix(err.Error(), "f1:2: ") {
		t.Errorf("got %v, want an error at line 2", err)
	}
}
