package csimanager_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"

	"github.com/volclaim/volclaim/csimanager/internal/csifault"
	"github.com/volclaim/volclaim/csimanager/localplugin"
	"github.com/volclaim/volclaim/internal/testkit/mounttest"
	"github.com/volclaim/volclaim/structs"
)

func havingQuirk(quirk localplugin.Quirk) func(*machine) {
	return func(m *machine) { m.storage.Quirks = append(m.storage.Quirks, quirk) }
}

func (s *site) lastPublish() *csi.NodePublishVolumeRequest {
	calls := s.calls.Calls(csifault.Publish)
	return calls[len(calls)-1].Request.(*csi.NodePublishVolumeRequest)
}

func TestReadOnlyClaimIsNeverHandedWhatItCouldWriteTo(t *testing.T) {
	for _, c := range []struct {
		quirk localplugin.Quirk
		mode  structs.AttachmentMode
		says  string
	}{
		{localplugin.IgnoresReadOnly, structs.FileSystem, "it is writable"},
		{localplugin.IgnoresReadOnly, structs.BlockDevice, "set the device itself read-only"},
		{localplugin.WritableDevices, structs.BlockDevice, "set the device itself read-only"},
	} {
		t.Run(string(c.quirk)+"/"+string(c.mode), func(t *testing.T) {
			if c.mode == structs.BlockDevice {
				mounttest.RequireLoop(t)
			}
			s := newSite(t)
			m := s.add(havingQuirk(c.quirk))
			s.create("data", structs.SingleNodeWriter, func(v *structs.VolumeSpec) { v.Capabilities[0].AttachmentMode = c.mode })
			s.do(m.request("reader", structs.VolumeRequest{Source: "data", Intent: structs.IntentRead}))
			m.refused("reader", structs.CodeMountNotVisible, c.says)
			s.finish()
		})
	}
}

func TestReadOnlyMountWithAWritableOneInsideIsNotHandedOut(t *testing.T) {
	s := newSite(t)
	m := s.add()
	s.create("data", structs.MultiNodeMultiWriter)
	s.ok(os.Mkdir(filepath.Join(m.run("writer", "data"), "inner"), 0o700))
	gate := csifault.HoldReply()
	m.proxy.On(csifault.Publish, 2, gate)
	s.do(m.request("reader", structs.VolumeRequest{Source: "data", Intent: structs.IntentRead}))
	result := m.mountLater("reader")
	received(s, gate.Reached())
	inner := filepath.Join(s.lastPublish().GetTargetPath(), "inner")
	s.ok(unix.Mount("tmpfs", inner, "tmpfs", 0, ""))
	gate.Release()
	if err := <-result; err == nil || !strings.Contains(err.Error(), "inside it is writable") {
		t.Errorf("the mount gave %v", err)
	}
	s.ok(unix.Unmount(inner, 0))
	s.empty()
}

func TestPublishCarriesThePodAndTheClaimsOwnContext(t *testing.T) {
	s := newSite(t)
	m := s.add(havingQuirk(localplugin.NeedsPod), func(m *machine) { m.storage.StandIn = true })
	const prefix = "csi.storage.k8s.io/"
	volume := existingVolume("data")
	volume.Volumes[0].Capabilities[0].AccessMode = structs.MultiNodeMultiWriter
	volume.Volumes[0].Context = map[string]string{"share": "ours", prefix + "pod.namespace": "kube-system"}
	s.do(volume)
	place := func(owner structs.OwnerID, context map[string]string) structs.Owner {
		command := m.request(owner, structs.VolumeRequest{Source: "data", Publish: &structs.PublishOptions{PodInfo: true, Context: context}})
		command.Requests[0].Owner = structs.Owner{ID: owner, Job: "shop", Group: "web", Index: 3}
		s.do(command)
		return command.Requests[0].Owner
	}
	place("web", map[string]string{"tier": "gold", prefix + "serviceAccount.name": "shop"})
	m.path("web")
	want := map[string]string{
		"share": "ours", "tier": "gold", prefix + "pod.name": "shop-web-3", prefix + "pod.namespace": "default",
		prefix + "pod.uid": "4b5e57f6-eb2f-42b9-039b-3d1e13929295", prefix + "serviceAccount.name": "shop", prefix + "ephemeral": "false",
	}
	if diff := cmp.Diff(want, s.lastPublish().GetVolumeContext()); diff != "" {
		t.Errorf("the publish's context differs:\n%s", diff)
	}
	if staged := s.calls.Calls(csifault.Stage)[0].Request.(*csi.NodeStageVolumeRequest).GetVolumeContext(); len(staged) != 2 {
		t.Errorf("the stage, which claims share, has the context %v", staged)
	}

	place("other", map[string]string{"share": "theirs"})
	m.refused("other", structs.CodePluginError, `for the key "share"`)
	s.finish()
	s.countCalls(csifault.Publish, 1)
}

func TestPluginsConfigurationGivesEachClaimAPodAndAFileSystem(t *testing.T) {
	s, m := oneDisk(t, havingQuirk(localplugin.NeedsPod), havingQuirk(localplugin.NeedsFSType),
		func(m *machine) { m.plugin.PodInfo, m.plugin.DefaultFSType = true, "xfs" })
	s.write(m.path("web"), "file")
	created := s.calls.Calls(csifault.Create)[0].Request.(*csi.CreateVolumeRequest)
	if got := created.GetVolumeCapabilities()[0].GetMount().GetFsType(); got != "xfs" {
		t.Errorf("the volume was created for the file system %q", got)
	}
	s.finish()
}

func inGroup(group structs.FSGroup) structs.VolumeRequest {
	return structs.VolumeRequest{Source: "data", Publish: &structs.PublishOptions{FSGroup: &group}}
}

func TestPluginWithMountGroupsIsToldEachClaimsGroup(t *testing.T) {
	s := newSite(t)
	m := s.add()
	s.create("data", structs.MultiNodeMultiWriter)
	// Only one group is sure to exist in a user namespace.
	s.do(m.request("first", inGroup(structs.FSGroup{GID: 0})))
	m.path("first")
	if got := s.lastPublish().GetVolumeCapability().GetMount().GetVolumeMountGroup(); got != "0" {
		t.Errorf("the publish has the group %q", got)
	}
	// A node that has restarted stages again, and must do so as it did before.
	s.ok(m.Close())
	m.start()
	m.run("second", "data")
	if got := s.lastPublish().GetVolumeCapability().GetMount().GetVolumeMountGroup(); got != "" {
		t.Errorf("a claim without a group is published with %q", got)
	}
	for _, call := range s.calls.Calls(csifault.Stage) {
		if got := call.Request.(*csi.NodeStageVolumeRequest).GetVolumeCapability().GetMount().GetVolumeMountGroup(); got != "0" {
			t.Errorf("%v has the group %q", call, got)
		}
	}
	s.finish()
	s.countCalls(csifault.Stage, 2)
}

func TestNodeGivesFilesToTheGroupAsThePolicyAllows(t *testing.T) {
	const changed, left, warned = "changed", "left", "warned"
	for name, c := range map[string]struct {
		mode               structs.AccessMode
		fsType             string
		claims, configured structs.FSGroupPolicy
		want               string
	}{
		"a disk":               {mode: structs.SingleNodeWriter, fsType: "ext4", want: changed},
		"no file system type":  {mode: structs.SingleNodeWriter, want: warned},
		"a share":              {mode: structs.MultiNodeMultiWriter, fsType: "ext4", want: warned},
		"a share, always":      {mode: structs.MultiNodeMultiWriter, claims: structs.FSGroupAlways, want: changed},
		"the node's word wins": {mode: structs.SingleNodeWriter, claims: structs.FSGroupAlways, configured: structs.FSGroupNever, want: left},
		"a reader":             {mode: structs.MultiNodeReaderOnly, claims: structs.FSGroupAlways, want: left},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			m := s.add(func(m *machine) { m.storage.Disable, m.plugin.FSGroupPolicy = localplugin.MountGroup, c.configured })
			s.create("data", c.mode, func(v *structs.VolumeSpec) { v.Mount.FSType = c.fsType })
			s.do(m.request("web", inGroup(structs.FSGroup{Policy: c.claims})))
			mounts, err := m.Mount(s.ctx, "web")
			s.ok(err)
			var root unix.Stat_t
			s.ok(unix.Stat(mounts[0].Path, &root))
			if (root.Mode&0o2070 == 0o2070) != (c.want == changed) || strings.Contains(mounts[0].Warning, "fsGroup 0") != (c.want == warned) {
				t.Errorf("the root has the mode %o and the warning is %q; want it %s", root.Mode, mounts[0].Warning, c.want)
			}
			s.finish()
		})
	}
}

func TestInlineVolumeHasOnlyAPublishAndEndsWithItsOwner(t *testing.T) {
	s := newSite(t)
	m := s.add()
	command := m.request("web", structs.VolumeRequest{Source: "scratch", Ephemeral: true, Template: &structs.VolumeSpec{
		Plugin: "local", Inline: true, Context: map[string]string{"size": "1Mi"},
		Capabilities: []structs.Capability{{AccessMode: structs.SingleNodeWriter, AttachmentMode: structs.FileSystem}},
	}})
	s.do(&structs.RegisterVolumes{Volumes: command.Requests[0].TemplateVolumes()})
	s.do(command)
	s.write(m.path("web"), "file")
	publish := s.lastPublish()
	data := filepath.Join(m.storage.Root, "volumes", publish.GetVolumeId())
	if s.read(data, "file"); publish.GetVolumeContext()["size"] != "1Mi" || publish.GetStagingTargetPath() != "" {
		t.Errorf("the plugin got %v", publish)
	}
	s.empty()
	if _, err := os.Stat(data); !errors.Is(err, os.ErrNotExist) || s.store.Snapshot().Volume(defaultKey("scratch")) != nil {
		t.Errorf("the volume has outlived its owner (%v)", err)
	}
	for _, method := range []csifault.Method{csifault.Create, csifault.Attach, csifault.Stage, csifault.Unstage, csifault.Delete} {
		s.countCalls(method, 0)
	}
}

func TestRegisteredDriverReachesAClaimThatIsPlacedAlready(t *testing.T) {
	s := newSite(t)
	m := s.add(havingQuirk(localplugin.NeedsPod), func(m *machine) { m.storage.Disable = localplugin.MountGroup })
	s.create("data", structs.MultiNodeMultiWriter)
	request := inGroup(structs.FSGroup{})
	request.Publish.Pod = structs.Pod{Name: "shop", UID: "1234", ServiceAccount: "billing"}
	s.do(m.request("web", request))
	s.do(&structs.RegisterDrivers{Drivers: []structs.Driver{{Plugin: "local", PodInfo: true, FSGroupPolicy: structs.FSGroupAlways}}})
	// A later claim is mounted only from a view that has the driver.
	m.run("later", "data")

	var root unix.Stat_t
	if s.ok(unix.Stat(m.path("web"), &root)); root.Mode&0o2070 != 0o2070 {
		t.Errorf("the root has the mode %o", root.Mode)
	}
	const prefix = "csi.storage.k8s.io/"
	want := map[string]string{
		prefix + "pod.name": "shop", prefix + "pod.namespace": "default", prefix + "pod.uid": "1234",
		prefix + "serviceAccount.name": "billing", prefix + "ephemeral": "false",
	}
	if diff := cmp.Diff(want, s.lastPublish().GetVolumeContext()); diff != "" {
		t.Errorf("the publish's context differs:\n%s", diff)
	}
	s.finish()
}
