package csimanager_test

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"golang.org/x/sys/unix"

	"github.com/volclaim/volclaim/csimanager"
	"github.com/volclaim/volclaim/csimanager/internal/csifault"
	"github.com/volclaim/volclaim/csimanager/localplugin"
	"github.com/volclaim/volclaim/internal/testkit/mounttest"
	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
)

func TestReplicasShareOneStageOnEachNode(t *testing.T) {
	s := newSite(t)
	s.add()
	s.add()
	s.create("shared", structs.MultiNodeMultiWriter)
	var results []<-chan error
	for i := range 6 {
		owner := structs.OwnerID(fmt.Sprint(i))
		s.hosts[i%2].place(owner, "shared")
		results = append(results, s.hosts[i%2].mountLater(owner))
	}
	var paths []string
	for i, result := range results {
		s.ok(<-result)
		paths = append(paths, s.hosts[i%2].path(structs.OwnerID(fmt.Sprint(i))))
		s.write(paths[i], fmt.Sprint(i))
	}
	for _, path := range paths {
		for i := range paths {
			s.read(path, fmt.Sprint(i))
		}
	}
	if entries := s.hosts[0].Journal(); len(entries) != 1 || len(entries[0].Claims) != 3 ||
		entries[0].Attachment != s.store.Snapshot().NodeView("n1").Attachments[0].Ref() {
		t.Errorf("the journal holds %v", entries)
	}
	s.finish()
	s.countCalls(csifault.Stage, 2)
	s.countCalls(csifault.Publish, 6)
}

func TestReadOnlyFleetCannotWrite(t *testing.T) {
	s := newSite(t)
	s.add()
	s.add()
	s.create("assets", structs.MultiNodeReaderOnly)
	for i := range 3 {
		path := s.hosts[i%2].run(structs.OwnerID(fmt.Sprint(i)), "assets")
		if err := os.WriteFile(filepath.Join(path, "x"), nil, 0o600); !errors.Is(err, syscall.EROFS) {
			t.Errorf("a write gave %v, want EROFS", err)
		}
	}
	s.finish()
	s.countCalls(csifault.Attach, 2)
	for _, call := range s.calls.Calls(csifault.Attach, csifault.Publish) {
		if !call.ReadOnly {
			t.Errorf("%v is not read-only", call)
		}
	}
}

func TestSimplerPluginsMount(t *testing.T) {
	for name, disabled := range map[string]localplugin.Feature{
		"no controller": localplugin.Controller, "no staging": localplugin.Staging, "no figures": localplugin.Stats,
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			m := s.add(func(m *machine) { m.storage.Disable, m.storage.StandIn = disabled, true })
			s.do(existingVolume("data"))
			s.write(m.run("web", "data"), "file")
			s.read(filepath.Join(m.storage.Root, "volumes", "data"), "file")
			space, err := m.Usage(s.ctx, structs.ClaimKey{Owner: "web", Name: "data"})
			if s.ok(err); space.UsedBytes <= 0 || space.Bytes < space.UsedBytes+space.FreeBytes {
				t.Errorf("the usage is %+v", space)
			}
			s.finish()
			if _, err := m.Usage(s.ctx, structs.ClaimKey{Owner: "web", Name: "data"}); !errors.Is(err, structs.ErrNotFound) {
				t.Errorf("the usage of a released claim gave %v", err)
			}
		})
	}
}

func TestMountReturnsEachClaimEvenOneJustAdded(t *testing.T) {
	s := newSite(t)
	m := s.add()
	s.create("data", structs.MultiNodeMultiWriter)
	var volumes []structs.VolumeRequest
	for _, name := range []structs.ClaimName{"", "c", "b", "../a"} {
		if name != "" {
			volumes = append(volumes, structs.VolumeRequest{Name: name, Source: "data"})
		}
		s.do(m.request("../../web", volumes...))
		mounts, err := m.Mount(s.ctx, "../../web")
		if s.ok(err); len(mounts) != len(volumes) {
			t.Fatalf("got %v for %d claims", mounts, len(volumes))
		}
		if name != "" && (mounts[0].Claim != name || filepath.Dir(filepath.Dir(mounts[0].Path)) != filepath.Join(m.cfg.Dir, "mounts", "claims")) {
			t.Errorf("the first mount is %+v", mounts[0])
		}
	}
	s.finish()
	if _, err := m.Mount(s.ctx, "../../web"); !errors.Is(err, structs.ErrNotFound) {
		t.Errorf("mounting a released owner gave %v", err)
	}
}

func TestOptionsAndSecretsReachThePluginAndNotTheJournal(t *testing.T) {
	s := newSite(t)
	m := s.add()
	s.create("data", structs.SingleNodeWriter, func(v *structs.VolumeSpec) {
		v.Mount = structs.MountOptions{FSType: "xfs", Flags: []structs.Secret{structs.NewSecret("noexec")}}
		v.Secrets.Inline = map[string]structs.Secret{"key": structs.NewSecret("hunter2")}
	})
	var mounted unix.Statfs_t
	if s.ok(unix.Statfs(m.run("web", "data"), &mounted)); mounted.Flags&unix.ST_NOEXEC == 0 {
		t.Error("the mount lacks its flag")
	}
	stage := s.calls.Calls(csifault.Stage)[0].Request.(*csi.NodeStageVolumeRequest)
	publish := s.calls.Calls(csifault.Publish)[0].Request.(*csi.NodePublishVolumeRequest)
	if stage.GetSecrets()["key"] != "hunter2" || publish.GetSecrets()["key"] != "hunter2" ||
		stage.GetVolumeCapability().GetMount().GetFsType() != "xfs" || len(publish.GetPublishContext()) == 0 {
		t.Errorf("the plugin got %v and %v", stage, publish)
	}
	journal, err := os.ReadFile(filepath.Join(m.cfg.Dir, "journal.db"))
	if s.ok(err); strings.Contains(string(journal), "hunter2") || strings.Contains(string(journal), "noexec") {
		t.Error("the journal holds a secret")
	}
	s.finish()
}

func TestRootOfAFreshVolumeGetsItsOwnerAndMode(t *testing.T) {
	s := newSite(t)
	m := s.add()
	s.create("data", structs.MultiNodeMultiWriter)
	id := uint32(1234)
	if os.Chown(t.TempDir(), int(id), int(id)) != nil {
		id = 0 // A user namespace may have no other.
	}
	s.do(m.request("web", structs.VolumeRequest{Source: "data", Root: &structs.RootAccess{UID: &id, GID: &id, Mode: new(fs.FileMode(0o2770))}}))
	s.do(m.request("reader", structs.VolumeRequest{Source: "data", Intent: structs.IntentRead, Root: &structs.RootAccess{Mode: new(fs.ModePerm)}}))
	for _, owner := range []structs.OwnerID{"web", "reader"} {
		var root unix.Stat_t
		if s.ok(unix.Stat(m.path(owner), &root)); root.Uid != id || root.Gid != id || root.Mode&0o7777 != 0o2770 {
			t.Errorf("%s sees a root of %d:%d with mode %o", owner, root.Uid, root.Gid, root.Mode)
		}
	}
	s.finish()
}

func TestBlockVolumeIsADeviceThatGrows(t *testing.T) {
	mounttest.RequireLoop(t)
	s := newSite(t)
	m := s.add()
	s.create("disk", structs.MultiNodeMultiWriter, func(v *structs.VolumeSpec) { v.Capabilities[0].AttachmentMode = structs.BlockDevice })
	s.ok(os.WriteFile(m.run("db", "disk"), []byte("superblock"), 0))
	s.do(&structs.ExpandVolume{Volume: defaultKey("disk"), Capacity: structs.CapacityRange{MinBytes: 4 << 20}})
	s.await(func(now *state.Snapshot) bool {
		status := now.Volume(defaultKey("disk")).Status
		return status.CapacityBytes == 4<<20 && status.NodeExpandBytes == 0
	})
	mounts, err := m.Mount(s.ctx, "db")
	s.ok(err)
	if content, err := os.ReadFile(mounts[0].Path); !mounts[0].Block || len(content) != 4<<20 || string(content[:10]) != "superblock" {
		t.Errorf("%+v holds %d bytes (%v)", mounts[0], len(content), err)
	}
	s.do(m.request("backup", structs.VolumeRequest{Source: "disk", Intent: structs.IntentRead}))
	if os.WriteFile(m.path("backup"), []byte("x"), 0) == nil {
		t.Error("a reader wrote to the device")
	}
	s.finish()
	s.countCalls(csifault.NodeExpand, 1)
}

func TestDataWrittenBeforeASnapshotIsReadFromTheRestoredVolume(t *testing.T) {
	s := newSite(t)
	m := s.add()
	s.create("data", structs.SingleNodeWriter)
	path := m.run("db", "data")
	s.write(path, "before")
	s.do(&structs.CreateSnapshot{Volume: defaultKey("data"), ID: "nightly"})
	s.create("restored", structs.SingleNodeWriter, func(v *structs.VolumeSpec) { v.Source.Snapshot = "nightly" })
	s.write(path, "after")
	restored := m.run("copy", "restored")
	s.read(restored, "before")
	if _, err := os.Stat(filepath.Join(restored, "after")); err == nil {
		t.Error("the restored volume has what was written after the snapshot")
	}
	s.finish()
}

// refused returns the final failure of an owner's mount.
func (m *machine) refused(owner structs.OwnerID, code structs.Code, parts ...string) {
	m.site.Helper()
	mounts, err := m.Mount(m.site.ctx, owner)
	failed, ok := errors.AsType[*csimanager.MountError](err)
	if !ok || mounts != nil || failed.Failure == nil || failed.Failure.Code != code || !failed.Failure.Final {
		m.site.Fatalf("got %v and %v, want a final %s", mounts, err, code)
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			m.site.Errorf("%q doesn't mention %q", err, part)
		}
	}
}

func TestMountInAnotherNamespaceIsNotHandedOut(t *testing.T) {
	s := newSite(t)
	s.child("plugin", syscall.CLONE_NEWNS)
	m := s.add(func(m *machine) { m.storage.Root = "" })
	s.do(existingVolume("data"))
	m.place("web", "data")
	m.refused("web", structs.CodeMountNotVisible, m.cfg.Dir, "mount propagation")
	s.finish()
	if len(m.stops) > 0 {
		t.Error("the host was asked to stop a workload that never got a mount")
	}
}

// mapTo says that the plugin sees the node's mounts at dir.
func mapTo(dir string) func(*machine) {
	return func(m *machine) {
		m.plugin.Paths = []csimanager.PathMapping{{Host: filepath.Join(m.cfg.Dir, "mounts"), Plugin: dir}}
	}
}

func TestMountInAnotherDirectoryIsNotHandedOut(t *testing.T) {
	s := newSite(t)
	elsewhere := filepath.Join(s.dir, "elsewhere")
	m := s.add(mapTo(elsewhere))
	s.create("data", structs.SingleNodeWriter)
	m.place("web", "data")
	m.refused("web", structs.CodeMountNotVisible, elsewhere+"/claims/", m.cfg.Dir+"/mounts/claims/", "mount propagation")
	// By now the plugin has made a part of that tree.
	s.create("logs", structs.SingleNodeWriter)
	m.place("audit", "logs")
	m.refused("audit", structs.CodeMountNotVisible, elsewhere+"/claims/")
	s.finish()
	mounttest.AssertNoMounts(t, elsewhere)
}

func TestMountThroughAPathMappingIsHandedOut(t *testing.T) {
	s := newSite(t)
	host, container := filepath.Join(s.dir, "n1", "mounts"), filepath.Join(s.dir, "container")
	s.ok(errors.Join(os.MkdirAll(host, 0o700), os.Mkdir(container, 0o700), unix.Mount(host, host, "", unix.MS_BIND, ""),
		unix.Mount("", host, "", unix.MS_SHARED, ""), unix.Mount(host, container, "", unix.MS_BIND, "")))
	m := s.add(mapTo(container))
	s.create("data", structs.SingleNodeWriter)
	path := m.run("web", "data")
	s.write(path, "file")
	if target := s.calls.Calls(csifault.Publish)[0].Path; strings.TrimPrefix(target, container) != strings.TrimPrefix(path, host) {
		t.Errorf("the plugin mounted at %s, and the host got %s", target, path)
	}
	s.do(&structs.Release{Owners: []structs.OwnerID{"web"}})
	s.ok(m.WaitEmpty(s.ctx))
	s.ok(errors.Join(unix.Unmount(container, 0), unix.Unmount(host, 0)))
	s.finish()
}

func TestDirectoryThatNoMappingCoversFailsWithoutACall(t *testing.T) {
	s := newSite(t)
	m := s.add(func(m *machine) { m.plugin.Paths = []csimanager.PathMapping{{Host: "/nowhere", Plugin: "/csi"}} })
	s.create("data", structs.SingleNodeWriter)
	m.place("web", "data")
	m.refused("web", structs.CodeMountNotVisible, "path mappings")
	s.finish()
	s.countCalls(csifault.Stage, 0)
}

func TestMountThatIsNotAsClaimedIsNotHandedOut(t *testing.T) {
	for intent, flags := range map[structs.Intent]uintptr{structs.IntentRead: 0, structs.IntentWrite: unix.MS_RDONLY} {
		s := newSite(t)
		m := s.add()
		s.create("data", structs.MultiNodeMultiWriter)
		gate := csifault.HoldReply()
		m.proxy.On(csifault.Publish, 1, gate)
		s.do(m.request("web", structs.VolumeRequest{Source: "data", Intent: intent}))
		result := m.mountLater("web")
		received(s, gate.Reached())
		s.ok(unix.Mount("", s.calls.Calls(csifault.Publish)[0].Path, "", unix.MS_REMOUNT|unix.MS_BIND|flags, ""))
		gate.Release()
		if err := <-result; err == nil || !strings.Contains(err.Error(), "mount-not-visible") || !strings.Contains(err.Error(), "read-only") {
			t.Errorf("a mount with the wrong flag for a claim to %s gave %v", intent, err)
		}
		s.finish()
	}
}
