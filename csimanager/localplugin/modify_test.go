//go:build linux

package localplugin

import (
	"maps"
	"testing"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
)

func TestModificationChangesOnlyItsKeysOrNothing(t *testing.T) {
	a := newCloud(t).start("a", Config{})
	req := request("data", files(singleNodeWriter))
	req.MutableParameters = map[string]string{"iops": "100", "throughput": "5"}
	d, err := a.createFrom(req)
	modify := func(parameters map[string]string) error {
		return errOf(a.ControllerModifyVolume(t.Context(), &csi.ControllerModifyVolumeRequest{VolumeId: d.id, MutableParameters: parameters}))
	}
	must(t, err, modify(map[string]string{"iops": "200"}))
	wantCode(t, codes.InvalidArgument, modify(map[string]string{"iops": "300", "throughput": "fast"}))
	wantCode(t, codes.InvalidArgument, modify(map[string]string{"colour": "1"}))

	v, err := a.store().loadVolume(d.id)
	must(t, err)
	if want := (performance{"iops": 200, "throughput": 5}); !maps.Equal(v.Performance, want) {
		t.Errorf("got %v, want %v", v.Performance, want)
	}
}
