//go:build linux

package localplugin

import (
	"path/filepath"
	"testing"

	"github.com/kubernetes-csi/csi-test/v5/pkg/sanity"
	"github.com/onsi/ginkgo/v2"
	"github.com/onsi/gomega"

	"github.com/volclaim/volclaim/internal/mounttest"
)

func TestMain(m *testing.M) { mounttest.Main(m) }

// Ginkgo runs one suite in a process, so this test has every configuration and can't be repeated with -count.
func TestPassesSanitySuite(t *testing.T) {
	mounttest.Require(t)
	dir := mounttest.TempDir(t)
	describe := func(name, accessType string, cfg Config) {
		cfg.Root, cfg.NodeID = filepath.Join(dir, name), "n1"
		server, err := Listen(filepath.Join(dir, name+".sock"), cfg)
		if err != nil {
			t.Fatal(err)
		}
		suite := sanity.NewTestConfig()
		suite.Address, suite.TestVolumeAccessType = server.Endpoint(), accessType
		suite.TargetPath, suite.StagingPath = filepath.Join(cfg.Root, "target"), filepath.Join(cfg.Root, "staging")
		suite.TestNodeVolumeAttachLimit, suite.IdempotentCount = cfg.MaxVolumes > 0, 2
		t.Cleanup(func() { server.Close() })
		ginkgo.Describe(name, func() { t.Cleanup(sanity.GinkgoTest(&suite).Finalize) })
	}
	describe("default", "mount", Config{})
	describe("limited", "mount", Config{Topology: map[string]string{"zone": "a"}, MaxVolumes: 2, CapacityBytes: 1 << 40})
	describe("node-local", "mount", Config{NodeLocal: true, Disable: Attach | Staging | SingleNodeMultiWriter})
	t.Run("block", func(t *testing.T) {
		mounttest.RequireLoop(t)
		describe("block", "block", Config{})
	})

	gomega.RegisterFailHandler(ginkgo.Fail)
	suite, reporter := ginkgo.GinkgoConfiguration()
	suite.RandomSeed, reporter.NoColor, reporter.SilenceSkips = 1, true, true
	ginkgo.RunSpecs(t, "CSI sanity", suite, reporter)
	mounttest.AssertNoMounts(t, dir)
}
