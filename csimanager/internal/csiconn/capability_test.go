package csiconn

import (
	"strings"
	"testing"

	"github.com/volclaim/volclaim/structs"
)

func TestOnlyAServiceThatKnowsThemGetsTheNewerModesAndTheGroup(t *testing.T) {
	mount := structs.MountOptions{FSType: "xfs", Group: "5"}
	for _, mode := range structs.AccessModes() {
		c := structs.Capability{AccessMode: mode, AttachmentMode: structs.FileSystem}
		want := strings.ToUpper(strings.ReplaceAll(string(mode), "-", "_"))
		got := NodeCapability(c, mount, structs.FeatureNodeMultiWriter|structs.FeatureMountGroup)
		if got.GetAccessMode().GetMode().String() != want || got.GetMount().GetVolumeMountGroup() != "5" {
			t.Errorf("%s became %v", mode, got)
		}
		if mode == structs.SingleNodeSingleWriter || mode == structs.SingleNodeMultiWriter {
			want = "SINGLE_NODE_WRITER"
		}
		got = NodeCapability(c, mount, structs.FeatureControllerMultiWriter)
		if got.GetAccessMode().GetMode().String() != want || got.GetMount().GetVolumeMountGroup() != "" || got.GetMount().GetFsType() != "xfs" {
			t.Errorf("for an older node service, %s became %v", mode, got)
		}
	}
}
