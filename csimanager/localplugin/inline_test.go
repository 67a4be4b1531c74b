//go:build linux

package localplugin

import (
	"os"
	"testing"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"

	"github.com/volclaim/volclaim/internal/testkit/mounttest"
)

func TestInlineVolumeLastsFromPublishToUnpublish(t *testing.T) {
	mounttest.Require(t)
	a := newCloud(t).start("a", Config{})
	publish := func(d disk) error {
		must(t, os.MkdirAll(a.path(d, ""), 0o700))
		return errOf(a.NodePublishVolume(t.Context(), &csi.NodePublishVolumeRequest{
			VolumeId: d.id, TargetPath: a.path(d, "t"), VolumeCapability: d.capability, VolumeContext: map[string]string{ephemeralKey: "true"},
		}))
	}
	scratch := disk{"scratch", files(singleNodeWriter)}
	must(t, publish(scratch), write(a.path(scratch, "t"), "soon gone"), publish(scratch))
	content := a.store().volumeContent(scratch.id)
	wantText(t, content.files, "soon gone")
	must(t, a.unpublish(scratch, "t"))
	if content.hasFiles() {
		t.Error("the files outlived the unpublish")
	}
	wantCode(t, codes.AlreadyExists, publish(a.create("lasting", files(singleNodeWriter))))
}
