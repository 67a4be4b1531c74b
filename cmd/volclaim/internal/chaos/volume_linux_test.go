package chaos

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"

	"github.com/volclaim/volclaim/internal/testkit/mounttest"
	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
)

// workload runs for each allocation, whose name is VOLUME.NUMBER. It holds a lock
// that says its node has a workload, and on a single-writer volume one that no
// other may have. It signs the volume, and then tells the test that it has.
const workload = `volume=${VOLCLAIM_ALLOC%.*}
exec 8>>"$VOLCLAIM_MOUNT/guests" 9>>"$CHAOS_DIR/$VOLCLAIM_NODE.busy"
flock -s 9
case $volume in solo*) flock -n 8; [ $? != 1 ] || echo "$VOLCLAIM_ALLOC on $VOLCLAIM_NODE" >>"$CHAOS_DIR/second-writers";; esac
echo "$VOLCLAIM_ALLOC" >&8 && echo "$VOLCLAIM_ALLOC" >>"$CHAOS_DIR/$volume.signed"
exec sleep 3600`

// volume is one that the plugin has made, for so many writers.
type volume struct {
	id      structs.VolumeID
	writers int
}

func (v volume) key() structs.VolumeKey { return structs.VolumeKey{ID: v.id} }

func (v volume) request(number int, node *process) structs.Request {
	return structs.Request{
		Owner: structs.Owner{ID: structs.OwnerID(fmt.Sprint(v.id, ".", number))},
		Node:  node.node(), Volumes: []structs.VolumeRequest{{Source: v.id}},
	}
}

func (c *cluster) create(number, writers int) volume {
	spec := structs.VolumeSpec{
		ID: structs.VolumeID(fmt.Sprint("solo", number)), Plugin: plugin,
		Capabilities: []structs.Capability{{AccessMode: structs.SingleNodeWriter, AttachmentMode: structs.FileSystem}},
	}
	if writers > 1 {
		spec.ID, spec.MaxWriters = structs.VolumeID(fmt.Sprint("shared", number)), structs.AtMost(writers)
		spec.Capabilities[0].AccessMode = structs.MultiNodeMultiWriter
	}
	c.do(&structs.RegisterVolumes{Volumes: []structs.VolumeSpec{spec}})
	c.await("the volume is made", func(s *state.Snapshot) bool { return s.Volume(spec.Key()).Status.State == structs.VolumeReady })
	return volume{spec.ID, writers}
}

func (c *cluster) lines(names ...string) []string {
	data, _ := os.ReadFile(c.path(names...)) // A missing file has no lines.
	return strings.FieldsFunc(string(data), func(r rune) bool { return r == '\n' })
}

// signed lists the workloads that say they have written to the volume.
func (c *cluster) signed(v volume) []string { return c.lines(string(v.id) + ".signed") }

// awaitIdle returns once the workloads of a killed agent have died with it. The
// local plugin's detach cuts off no mount, so only then is a fence safe.
func (c *cluster) awaitIdle(agent *process) {
	busy, err := os.OpenFile(c.path(agent.name+".busy"), os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		c.Error(err)
		return
	}
	defer busy.Close()
	if !c.eventually(func() bool { return syscall.Flock(int(busy.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) == nil }) {
		c.Errorf("the workloads of %s have outlived it", agent.name)
	}
}

// finish releases all, and checks that nothing is left and no write went astray.
// It returns the number of writes.
func (c *cluster) finish(volumes ...volume) (writes int) {
	var release structs.Release
	for a := range c.snapshot().Allocations() {
		release.Owners = append(release.Owners, a.Owner.ID)
	}
	c.do(&release)
	s := c.await("all is detached", func(s *state.Snapshot) bool { return len(slices.Collect(s.Attachments())) == 0 })
	c.ok(s.CheckInvariants())
	if !c.eventually(func() bool { return len(mounttest.Mounts(c, c.dir)) == 0 }) {
		mounttest.AssertNoMounts(c, c.dir)
	}
	var findings string
	if !c.eventually(func() bool {
		found, err := c.operator.Audit(c.Context())
		findings = fmt.Sprint(found, err)
		return err == nil && len(found) == 0
	}) {
		c.Errorf("the audit gives %s", findings)
	}

	if second := c.lines("second-writers"); len(second) > 0 {
		c.Errorf("these found their volume locked by another writer: %q", second)
	}
	for _, v := range volumes {
		guests := c.lines("storage", "volumes", string(s.Volume(v.key()).Status.ExternalID), "guests")
		for _, name := range c.signed(v) {
			if writes++; !slices.Contains(guests, name) {
				c.Errorf("what %s wrote is not on its volume", name)
			}
		}
	}
	return writes
}

// runs returns how often an allocation's workload has started and written.
func (c *cluster) runs(v volume, owner structs.OwnerID) int {
	return len(slices.DeleteFunc(c.signed(v), func(name string) bool { return name != string(owner) }))
}
