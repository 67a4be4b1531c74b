package csimanager_test

import (
	"fmt"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/volclaim/volclaim/csimanager/localplugin"
	"github.com/volclaim/volclaim/internal/testkit/mounttest"
	"github.com/volclaim/volclaim/structs"
)

func TestVolumeInUseOutlastsItsPluginsGainOrLossOfStaging(t *testing.T) {
	for _, before := range []localplugin.Feature{0, localplugin.Staging} {
		for _, reboot := range []bool{false, true} {
			t.Run(fmt.Sprintf("staged before %t, reboot %t", before == 0, reboot), func(t *testing.T) {
				s := newSite(t)
				// Without the proxy, the node sees its connection end, as it does in an upgrade.
				m := s.add(func(m *machine) { m.storage.Disable, m.plugin.Endpoint = before, m.socket() })
				s.create("data", structs.MultiNodeMultiWriter)
				s.write(m.run("old", "data"), "file")
				m.place("new", "data")

				s.ok(m.server.Close())
				if m.storage.Disable ^= localplugin.Staging; reboot {
					s.ok(m.Close())
					for _, point := range slices.Backward(mounttest.Mounts(s, m.cfg.Dir)) {
						s.ok(unix.Unmount(point, 0))
					}
					m.start()
				}
				m.startPlugin()
				s.read(m.path("new"), "file")
				s.read(m.path("old"), "file")
				s.finish()
			})
		}
	}
}
