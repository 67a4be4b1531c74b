package drivertest

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/volclaim/volclaim/csimanager"
	"github.com/volclaim/volclaim/csimanager/localplugin"
	"github.com/volclaim/volclaim/internal/testkit/mounttest"
	"github.com/volclaim/volclaim/scheduler"
	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
)

func TestMain(m *testing.M) { mounttest.Main(m) }

// driver is what the local plugin acts out. It also fills in setup.yaml.
type driver struct {
	quirks []localplugin.Quirk
	lacks  localplugin.Feature
	// InTree gives the disk that exists as a gcePersistentDisk, which the plugin knows only as oldID.
	InTree         bool
	Plugin         structs.PluginID
	zoneKey, oldID string
	// timeouts is the only setting that differs between drivers.
	timeouts csimanager.Timeouts
	// A reader's mount must fail if the driver would let it write.
	writableFiles, writableDevices bool
	// No pod may get a copy if the driver leaves it empty.
	emptyCopies bool
}

func with(quirks ...localplugin.Quirk) driver { return driver{quirks: quirks} }

var drivers = map[string]driver{
	"strict":                 {},
	"sub-directory":          with(localplugin.SubDirectory),
	"needs-pod":              with(localplugin.NeedsPod),
	"needs-secrets":          with(localplugin.NeedsSecrets),
	"needs-fs-type":          with(localplugin.NeedsFSType),
	"regional":               with(localplugin.Regional),
	"ignores-preference":     with(localplugin.IgnoresPreference),
	"zonal-sources":          with(localplugin.ZonalSources),
	"denies-validation":      with(localplugin.DeniesValidation),
	"validates-only-its-own": with(localplugin.ValidatesOnlyItsOwn),
	"passing-errors":         with(localplugin.PassingErrors),
	"ignores-source":         {quirks: []localplugin.Quirk{localplugin.IgnoresSource}, emptyCopies: true},
	"writable-devices": {
		quirks: []localplugin.Quirk{localplugin.WritableDevices}, lacks: localplugin.ReadOnlyAttach, writableDevices: true,
	},
	"ignores-read-only": {
		quirks: []localplugin.Quirk{localplugin.IgnoresReadOnly}, lacks: localplugin.ReadOnlyAttach, writableFiles: true, writableDevices: true,
	},
	"slow-copies": {quirks: []localplugin.Quirk{localplugin.SlowCopies}, timeouts: csimanager.Timeouts{
		{Call: csimanager.CallCreate, Duration: 900 * time.Millisecond}, {Call: csimanager.CallCopy, Duration: patience},
	}},
	"in-tree": {
		InTree: true, Plugin: "pd.csi.storage.gke.io", zoneKey: "topology.gke.io/zone", oldID: "projects/UNSPECIFIED/zones/b/disks/old",
	},
	"no-mount-group":       {lacks: localplugin.MountGroup},
	"no-attach-or-staging": {lacks: localplugin.Attach | localplugin.Staging | localplugin.SingleNodeMultiWriter},
}

// group is the pods' fsGroup.
const group = 2000

const standard = "storageClassName: standard"

func TestWholeLifeOfVolumesWithEachKindOfDriver(t *testing.T) {
	mounttest.RequireLoop(t)
	for name, d := range drivers {
		t.Run(name, func(t *testing.T) {
			if testing.Short() && name == "passing-errors" {
				t.Skip("a node waits seconds before it repeats a refused unmount")
			}
			t.Parallel()
			c := start(t, d)
			old := filepath.Join(c.storage(), "volumes", url.PathEscape(cmp.Or(d.oldID, "old")))
			c.must(os.MkdirAll(old, 0o755))
			c.must(os.WriteFile(filepath.Join(old, "file"), []byte("from before"), 0o644))
			apply(c, "setup.yaml", c.driver)

			data := c.createAndWrite()
			c.growAndModify()
			c.snapshotAndCopy(data)
			c.stopAll()
			// If a class's volumes were one directory, this would erase the others.
			c.delete("other", "restored", "clone")
			c.read(pod{Name: "data-reader", Claim: "data"}, "tuesday", d.writableFiles)
			c.read(pod{Name: "raw-reader", Claim: "raw", Block: true}, "raw", d.writableDevices)
			c.stopAll()

			c.delete("data", "raw", "old")
			c.do(&structs.DeleteSnapshot{Snapshot: monday})
			c.await(func(s *state.Snapshot) bool { return s.VolumeSnapshot(monday) == nil })
			c.checkThatOnlyIsLeft(old)
		})
	}
}

// createAndWrite starts a pod on each kind of volume, and returns the mount of the volume "data".
func (c *cluster) createAndWrite() csimanager.Mount {
	apply(c, "claim.yaml", claim{Name: "data", Lines: []string{standard}})
	apply(c, "claim.yaml", claim{Name: "other", Lines: []string{standard}})
	apply(c, "claim.yaml", claim{Name: "raw", Block: true, Lines: []string{standard}})
	apply(c, "claim.yaml", claim{Name: "old", Lines: []string{`storageClassName: ""`}})

	mounts := c.run(pod{Name: "data", Claim: "data"}, pod{Name: "other", Claim: "other"},
		pod{Name: "raw", Claim: "raw", Block: true}, pod{Name: "old", Claim: "old"}, pod{Name: "inline"})
	c.must(write(mounts[0], "monday"))
	c.must(write(mounts[1], "other"))
	c.must(write(mounts[2], "raw"))
	c.must(write(mounts[4], "inline"))
	c.expect(mounts[0], "monday")
	c.expect(mounts[3], "from before")
	return mounts[0]
}

func (c *cluster) growAndModify() {
	apply(c, "claim.yaml", claim{Name: "data", Size: "2Mi", Lines: []string{standard, "volumeAttributesClassName: fast"}})
	c.await(func(s *state.Snapshot) bool {
		v := s.Volume(key("data"))
		return v.Status.CapacityBytes == 2<<20 && v.Spec.MutableParameters["iops"] == "9000" && v.Status.Modification == nil
	})
}

var monday = structs.SnapshotKey{Namespace: "default", ID: "monday"}

func (c *cluster) snapshotAndCopy(data csimanager.Mount) {
	apply(c, "snapshot.yaml", c.driver)
	c.await(func(s *state.Snapshot) bool { return s.VolumeSnapshot(monday).State == structs.SnapshotReady })
	c.must(write(data, "tuesday"))

	apply(c, "claim.yaml", claim{Name: "restored", Size: "2Mi", Lines: []string{
		standard, "dataSource: {apiGroup: snapshot.storage.k8s.io, kind: VolumeSnapshot, name: monday}",
	}})
	apply(c, "claim.yaml", claim{Name: "clone", Size: "2Mi", Lines: []string{standard, "dataSource: {kind: PersistentVolumeClaim, name: data}"}})
	pods := []pod{{Name: "restored", Claim: "restored"}, {Name: "clone", Claim: "clone"}}
	if c.emptyCopies {
		for _, p := range pods {
			_, err := c.PlaceWith(c.ctx, c.request(p), scheduler.Options{Wait: scheduler.WaitWhilePassing})
			if err == nil || !strings.Contains(err.Error(), "may be empty") {
				c.t.Errorf("pod %s: got %v, want the empty copy refused", p.Name, err)
			}
		}
		return
	}
	mounts := c.run(pods...)
	c.expect(mounts[0], "monday")
	c.expect(mounts[1], "tuesday")
}

// run starts pods that write, and checks that each gets its group.
func (c *cluster) run(pods ...pod) []csimanager.Mount {
	c.t.Helper()
	mounts := make([]csimanager.Mount, len(pods))
	var mounting errgroup.Group
	for i, p := range pods {
		allocation := c.place(p)
		mounting.Go(func() (err error) {
			mounts[i], err = c.mount(allocation)
			return err
		})
	}
	c.must(mounting.Wait())
	for _, mount := range mounts {
		var stat syscall.Stat_t
		if c.must(syscall.Stat(mount.Path, &stat)); !mount.Block && stat.Gid != group {
			c.t.Errorf("volume %s has group %d, want %d", mount.Volume, stat.Gid, group)
		}
	}
	return mounts
}

// read starts a pod that only reads. It must find the text and be unable to change it, or else get no mount.
func (c *cluster) read(p pod, text string, writable bool) {
	c.t.Helper()
	p.ReadOnly = true
	mount, err := c.mount(c.place(p))
	if writable {
		if !failedCheck(err) {
			c.t.Errorf("pod %s: got %v, want the writable mount refused", p.Name, err)
		}
		return
	}
	c.must(err)
	if write(mount, "damage") == nil {
		c.t.Errorf("pod %s wrote through a read-only claim", p.Name)
	}
	c.expect(mount, text)
}

// checkThatOnlyIsLeft checks that there is no trace of any volume but the retained one.
func (c *cluster) checkThatOnlyIsLeft(retained string) {
	mounttest.AssertNoMounts(c.t, c.dir)
	var left []string
	for _, dir := range []string{"volumes", "disks", "snapshots/*"} {
		found, err := filepath.Glob(filepath.Join(c.storage(), dir, "*"))
		c.must(err)
		left = append(left, found...)
	}
	if !slices.Equal(left, []string{retained}) {
		c.t.Errorf("the storage holds %q, want only %q", left, retained)
	}
	c.expect(csimanager.Mount{Path: retained}, "from before")
	findings, err := c.Audit(c.ctx)
	c.must(err)
	if problems := c.Store().Snapshot().Problems(); len(findings)+len(problems) > 0 {
		c.t.Errorf("the audit finds %+v, and the problems are %+v", findings, problems)
	}
	c.must(c.Store().Snapshot().CheckInvariants())
}

// contentOf returns the device, or the one file of a file system.
func contentOf(mount csimanager.Mount) string {
	if mount.Block {
		return mount.Path
	}
	return filepath.Join(mount.Path, "file")
}

func write(mount csimanager.Mount, text string) error {
	f, err := os.OpenFile(contentOf(mount), os.O_WRONLY|os.O_CREATE|os.O_TRUNC|os.O_SYNC, 0o644)
	if err != nil {
		return err
	}
	_, err = f.WriteString(text)
	return errors.Join(err, f.Close())
}

func (c *cluster) expect(mount csimanager.Mount, want string) {
	c.t.Helper()
	f, err := os.Open(contentOf(mount))
	c.must(err)
	got, err := io.ReadAll(io.LimitReader(f, 512))
	c.must(errors.Join(err, f.Close()))
	if got = bytes.TrimRight(got, "\x00"); string(got) != want {
		c.t.Errorf("volume %s holds %q, want %q", mount.Volume, got, want)
	}
}
