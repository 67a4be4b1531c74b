//go:build linux

package localplugin

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kubernetes-csi/csi-test/v5/pkg/sanity"

	"github.com/volclaim/volclaim/internal/testkit/mounttest"
)

func TestFileSystemVolumesPassTheSanitySuite(t *testing.T) {
	mounttest.Require(t)
	for name, cfg := range map[string]Config{
		"default": {},
		"limited": {Topology: zone("a"), MaxVolumes: 2, CapacityBytes: 1 << 40},
		"simple":  {NodeLocal: true, Disable: Attach | Staging | SingleNodeMultiWriter},
	} {
		t.Run(name, func(t *testing.T) { runSanitySuite(t, "mount", cfg) })
	}
}

func TestBlockVolumesPassTheSanitySuite(t *testing.T) {
	mounttest.RequireLoop(t)
	runSanitySuite(t, "block", Config{})
}

// runSanitySuite runs the test again in a process of its own, since Ginkgo runs only one suite in a process.
func runSanitySuite(t *testing.T, accessType string, cfg Config) {
	const variable = "LOCALPLUGIN_TEST_SANITY"
	if os.Getenv(variable) == "" {
		cmd := exec.CommandContext(t.Context(), "/proc/self/exe", "-test.run=^"+t.Name()+"$", "-ginkgo.seed=1", "-ginkgo.no-color")
		cmd.Env = append(os.Environ(), variable+"=1")
		out, err := cmd.CombinedOutput()
		_, summary, passed := strings.Cut(string(out), "SUCCESS!")
		if err != nil || !passed {
			t.Fatalf("%v\n%s", err, out)
		}
		t.Log(summary)
		return
	}
	c := newCloud(t)
	suite := sanity.NewTestConfig()
	suite.Address, suite.TestVolumeAccessType = c.start("a", cfg).server.Endpoint(), accessType
	suite.TargetPath, suite.StagingPath = filepath.Join(c.dir, "target"), filepath.Join(c.dir, "staging")
	suite.TestNodeVolumeAttachLimit = cfg.MaxVolumes > 0
	suite.TestVolumeMutableParameters = map[string]string{"iops": "3000"}
	sanity.Test(t, suite)
}
