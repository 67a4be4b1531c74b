//go:build linux

package localplugin

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc/codes"

	"github.com/volclaim/volclaim/internal/testkit/mounttest"
)

func from(s source, name string, c *csi.VolumeCapability) *csi.CreateVolumeRequest {
	req := request(name, c)
	req.VolumeContentSource = (&volume{Source: s}).toCSI().GetContentSource()
	return req
}

func in(name string, places ...topology) *csi.CreateVolumeRequest {
	req := request(name, files(singleNodeWriter))
	req.AccessibilityRequirements = &csi.TopologyRequirement{}
	for _, place := range places {
		req.AccessibilityRequirements.Requisite = append(req.AccessibilityRequirements.Requisite, &csi.Topology{Segments: place})
	}
	return req
}

func zone(name string) topology { return topology{"zone": name} }

func (h *host) wantRoom(place topology, want int64) {
	h.t.Helper()
	reply, err := h.GetCapacity(h.t.Context(), &csi.GetCapacityRequest{AccessibleTopology: &csi.Topology{Segments: place}})
	if err != nil || reply.GetAvailableCapacity() != want {
		h.t.Errorf("room in %v: %v (%v), want %d", place, reply, err, want)
	}
}

func TestVolumeIsMadeWhereThereIsRoomAndStaysThere(t *testing.T) {
	c := newCloud(t)
	a := c.start("a", Config{Topology: topology{"ZONE": "a", "rack": "1"}, CapacityBytes: mebibyte})
	b := c.start("b", Config{Topology: zone("b"), CapacityBytes: mebibyte})

	req := in("first", zone("a"), zone("b"))
	req.AccessibilityRequirements.Preferred = req.AccessibilityRequirements.Requisite[1:]
	first, err := a.createFrom(req)
	must(t, err, b.attach(first), b.detach(first))
	wantCode(t, codes.FailedPrecondition, a.attach(first))
	a.wantRoom(zone("a"), mebibyte)
	a.wantRoom(zone("b"), 0)
	a.wantRoom(zone("nowhere"), 0)

	wantCode(t, codes.ResourceExhausted, errOf(a.createFrom(in("second", zone("b")))))
	wantCode(t, codes.ResourceExhausted, errOf(a.createFrom(in("second", zone("nowhere")))))
	second, err := a.createFrom(in("second", zone("b"), zone("a")))
	must(t, err, a.attach(second))
	wantCode(t, codes.ResourceExhausted, a.expand(second, 2*mebibyte))
	must(t, a.delete(first))
	a.wantRoom(zone("b"), mebibyte)
}

func TestRacingCreatesNeverPassTheCapacity(t *testing.T) {
	a := newCloud(t).start("a", Config{CapacityBytes: 3 * mebibyte})
	if made := race(16, func(i int) error { return errOf(a.createFrom(in(fmt.Sprint(i)))) }); made != 3 {
		t.Errorf("%d volumes were made", made)
	}
}

func TestNodeLocalVolumeIsKnownToItsNodeAlone(t *testing.T) {
	c := newCloud(t)
	a, b := c.start("a", Config{NodeLocal: true}), c.start("b", Config{NodeLocal: true})
	wantCode(t, codes.ResourceExhausted, errOf(a.createFrom(in("v", topology{NodeTopologyKey: "b"}))))
	reply, err := a.CreateVolume(t.Context(), in("v"))
	must(t, err)
	if got := reply.GetVolume().GetAccessibleTopology(); len(got) != 1 || got[0].GetSegments()[NodeTopologyKey] != "a" {
		t.Errorf("the volume is in %v", got)
	}
	d := disk{reply.GetVolume().GetVolumeId(), files(singleNodeWriter)}
	wantCode(t, codes.NotFound, b.attach(d))
	wantCode(t, codes.NotFound, a.attachTo("b", d, false))
	must(t, a.attach(d))
}

func TestRepeatedCreateMustBeCompatible(t *testing.T) {
	a := newCloud(t).start("a", Config{Topology: zone("a")})
	d, err := a.createFrom(in("v", zone("a")))
	must(t, err)
	if again := a.create("v", d.capability); again.id != d.id {
		t.Errorf("the repeat made %s beside %s", again.id, d.id)
	}
	withParameters := in("v")
	withParameters.Parameters = map[string]string{"type": "ssd"}
	for _, req := range []*csi.CreateVolumeRequest{
		in("v", zone("b")), request("v", block(singleNodeWriter)), from(source{SnapshotID: "s"}, "v", d.capability), withParameters,
	} {
		wantCode(t, codes.AlreadyExists, errOf(a.createFrom(req)))
	}
}

func TestVolumeNeverShrinks(t *testing.T) {
	a := newCloud(t).start("a", Config{})
	d := a.create("v", files(singleNodeWriter))
	req := &csi.ControllerExpandVolumeRequest{VolumeId: d.id, CapacityRange: &csi.CapacityRange{RequiredBytes: 1}}
	if reply, err := a.ControllerExpandVolume(t.Context(), req); reply.GetCapacityBytes() != mebibyte {
		t.Errorf("got %v, %v", reply, err)
	}
	req.CapacityRange.LimitBytes = 2
	wantCode(t, codes.OutOfRange, errOf(a.ControllerExpandVolume(t.Context(), req)))
}

func TestRestoreAndCloneHoldTheDataOfTheirMoment(t *testing.T) {
	mounttest.Require(t)
	a := newCloud(t).start("a", Config{})
	d := a.create("v", files(singleNodeWriter))
	dir := a.mount(d)
	must(t, write(dir, "before"), os.Mkdir(dir+"/sub", 0o700), write(dir+"/sub", "deep"), os.Chmod(dir+"/sub", 0o751),
		os.Symlink(a.dir, dir+"/link"), unix.Mkfifo(dir+"/pipe", 0o600),
		os.WriteFile(dir+"/sparse", []byte("x"), 0o600), os.Truncate(dir+"/sparse", 1<<30))
	snapshotID, err := a.snapshot("s", d)
	must(t, err, write(dir, "after"))
	clone, err := a.createFrom(from(source{VolumeID: d.id}, "clone", d.capability))
	must(t, err)
	a.unmount(d)
	must(t, a.delete(d))
	wantCode(t, codes.InvalidArgument, errOf(a.createFrom(from(source{SnapshotID: snapshotID}, "restored", block(singleNodeWriter)))))
	restored, err := a.createFrom(from(source{SnapshotID: snapshotID}, "restored", d.capability))
	must(t, err)

	for copied, want := range map[disk]string{restored: "before", clone: "after"} {
		dir := a.mount(copied)
		wantText(t, dir, want)
		wantText(t, dir+"/sub", "deep")
		var sub, sparse syscall.Stat_t
		target, err := os.Readlink(dir + "/link")
		must(t, err, syscall.Stat(dir+"/sub", &sub), syscall.Stat(dir+"/sparse", &sparse))
		if target != a.dir || fs.FileMode(sub.Mode).Perm() != 0o751 || sparse.Size != 1<<30 || sparse.Blocks*sectorSize > mebibyte {
			t.Errorf("link to %q, mode %o, %d bytes in %d blocks", target, sub.Mode, sparse.Size, sparse.Blocks)
		}
		a.unmount(copied)
	}
}

func TestHalfMadeVolumeIsHiddenAndMadeAfresh(t *testing.T) {
	c := newCloud(t)
	a := c.start("a", Config{CapacityBytes: mebibyte})
	d := a.create("v", files(singleNodeWriter))
	dir := c.store().volumeContent(d.id).files
	must(t, write(dir, "half"), c.store().saveVolume(&volume{ID: d.id, Size: mebibyte, Partial: true}))
	wantCode(t, codes.NotFound, a.attach(d))
	must(t, a.attach(a.create("v", d.capability)))
	if exists(filepath.Join(dir, "f")) {
		t.Error("the half-made content was kept")
	}
}

func TestPagesListEachVolumeOnceWhileOthersAreDeleted(t *testing.T) {
	a := newCloud(t).start("a", Config{})
	var want, got []string
	for i := range 7 {
		d := a.create(fmt.Sprint(i), files(singleNodeWriter))
		must(t, a.attach(d))
		want = append(want, d.id)
	}
	for req := (&csi.ListVolumesRequest{MaxEntries: 2}); ; {
		reply, err := a.ListVolumes(t.Context(), req)
		must(t, err)
		for i, entry := range reply.GetEntries() {
			if i >= 2 || !slices.Equal(entry.GetStatus().GetPublishedNodeIds(), []string{"a"}) {
				t.Errorf("entry %d is %v", i, entry)
			}
			d := disk{id: entry.GetVolume().GetVolumeId()}
			got = append(got, d.id)
			must(t, a.detach(d), a.delete(d))
		}
		if req.StartingToken = reply.GetNextToken(); req.StartingToken == "" {
			break
		}
	}
	slices.Sort(got)
	if slices.Sort(want); !slices.Equal(got, want) {
		t.Errorf("listed %q, want %q", got, want)
	}
}
