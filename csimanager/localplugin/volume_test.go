//go:build linux

package localplugin

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/hashicorp/go-hclog"
	"google.golang.org/grpc/codes"

	"github.com/volclaim/volclaim/internal/testkit/mounttest"
)

func (h *host) confirms(d disk) bool {
	h.t.Helper()
	reply, err := h.ValidateVolumeCapabilities(h.t.Context(), &csi.ValidateVolumeCapabilitiesRequest{
		VolumeId: d.id, VolumeCapabilities: []*csi.VolumeCapability{d.capability},
	})
	must(h.t, err)
	return reply.GetConfirmed() != nil
}

func TestStandInGivesEveryIDAVolumeOfItsOwnInsideTheRoot(t *testing.T) {
	mounttest.Require(t)
	c := newCloud(t)
	a := c.start("a", Config{StandIn: true})
	long := strings.Repeat("é/", 300)
	ids := []string{".", "..", "../../x", "/", "a/b", "a%2Fb", "%2E", ".draft", "host#share#dir", "a b\n", long, long + "x", "%%" + digest(long)}
	for _, id := range ids {
		must(t, write(a.mount(disk{id, files(singleNodeWriter)}), id))
	}
	if dirs, _ := filepath.Glob(c.store().path(volumeFiles) + "/*/f"); len(dirs) != len(ids) {
		t.Errorf("%d IDs gave %q", len(ids), dirs)
	}
	for _, id := range ids {
		d := disk{id, files(singleNodeWriter)}
		wantText(t, a.path(d, "t"), id)
		a.unmount(d)
		must(t, a.delete(d))
	}
}

func TestOnlyAStandInIgnoresWhatItDoesNotKnow(t *testing.T) {
	nfs := files(multiNodeMultiWriter)
	nfs.GetMount().FsType = "nfs"
	mutable := in("mutable")
	mutable.MutableParameters = map[string]string{"tier": "gold"}
	strict, standIn := newCloud(t).start("a", Config{}), newCloud(t).start("a", Config{StandIn: true})
	for req, refusal := range map[*csi.CreateVolumeRequest]codes.Code{
		request("type", nfs): codes.InvalidArgument,
		request("flag", files(multiNodeMultiWriter, "nfsvers=4.1")): codes.InvalidArgument,
		mutable:                        codes.InvalidArgument,
		in("zone", zone("us-east-1a")): codes.ResourceExhausted,
		from(source{SnapshotID: "snap-0abc"}, "restored", files(singleNodeWriter)): codes.NotFound,
		from(source{VolumeID: "vol-0abc"}, "clone", files(singleNodeWriter)):       codes.NotFound,
	} {
		wantCode(t, refusal, errOf(strict.createFrom(req)))
		d, err := standIn.createFrom(req)
		must(t, err, errOf(standIn.createFrom(req)), standIn.attach(d))
	}
	must(t, standIn.expand(disk{id: "to-expand"}, mebibyte), errOf(standIn.snapshot("s", disk{id: "to-copy"})))
	if !standIn.confirms(disk{"to-validate", nfs}) {
		t.Error("the stand-in confirmed nothing")
	}
	wantCode(t, codes.NotFound, errOf(standIn.createFrom(from(source{SnapshotID: snapshotPrefix + "gone"}, "lost", nfs))))
}

func TestStandInVolumeOfAnySizeTakesNoDisk(t *testing.T) {
	c := newCloud(t)
	a := c.start("a", Config{StandIn: true})
	req := request("v", block(singleNodeWriter))
	req.CapacityRange.RequiredBytes = 1 << 50
	d, err := a.createFrom(req)
	var image syscall.Stat_t
	must(t, err, syscall.Stat(c.store().volumeContent(d.id).disk, &image))
	if image.Blocks*sectorSize > mebibyte {
		t.Errorf("the image takes %d blocks", image.Blocks)
	}
}

func TestStandInWithoutAControllerMakesAVolumeOnStage(t *testing.T) {
	mounttest.Require(t)
	a := newCloud(t).start("a", Config{StandIn: true, Disable: Controller})
	d := disk{"v", files(singleNodeWriter)}
	wantCode(t, codes.Unimplemented, a.delete(d))
	must(t, a.stage(d), a.publish(d, "t", false), write(a.path(d, "t"), "x"), a.unpublish(d, "t"), a.unstage(d))
}

func TestOperatorsDirectoryIsAdoptedButALinkIsNot(t *testing.T) {
	mounttest.Require(t)
	c := newCloud(t)
	a := c.start("a", Config{})
	d, dir := disk{"nas/site", files(multiNodeMultiWriter)}, filepath.Join(c.dir, "root/volumes/nas%2Fsite")
	must(t, os.Symlink(c.dir, dir))
	err := a.attach(d)
	if wantCode(t, codes.NotFound, err); !strings.Contains(fmt.Sprint(err), dir) {
		t.Errorf("%v doesn't name the directory", err)
	}
	must(t, os.Remove(dir), os.Mkdir(dir, 0o755), write(dir, "mine"))
	if !a.confirms(d) || a.confirms(d.as(block(multiNodeMultiWriter))) {
		t.Error("a directory must be a file-system volume, and only that")
	}
	wantText(t, a.mount(d), "mine")
	a.unmount(d)
}

func TestSecretsAndFlagsReachNoLogErrorOrFile(t *testing.T) {
	mounttest.Require(t)
	const secret = "hunter2"
	for _, standIn := range []bool{false, true} {
		var seen bytes.Buffer
		c := newCloud(t)
		a := c.start("a", Config{StandIn: standIn, Logger: hclog.New(&hclog.LoggerOptions{Level: hclog.Trace, Output: &seen})})
		req := request("v", files(singleNodeWriter, "password="+secret))
		req.Secrets, req.Parameters = map[string]string{"key": secret}, map[string]string{"key": secret}
		d, err := a.createFrom(req)
		if standIn {
			a.mount(d)
			mounttest.UnmountAll(t, c.dir)
		}
		must(t, a.server.Close())
		fmt.Fprint(&seen, err)
		must(t, filepath.WalkDir(c.store().root, func(path string, _ fs.DirEntry, err error) error {
			data, _ := os.ReadFile(path)
			seen.Write(data)
			return err
		}))
		if text := seen.String(); strings.Contains(text, secret) || !strings.Contains(text, "CreateVolume") {
			t.Errorf("stand-in %v left:\n%s", standIn, text)
		}
	}
}

func TestRecordThatCannotBeReadIsAnErrorNotAFreeVolume(t *testing.T) {
	c := newCloud(t)
	a := c.start("a", Config{StandIn: true})
	for _, record := range []string{"", `{"format":2,"record":{}}`} {
		must(t, os.WriteFile(c.store().path(volumeRecords, "v"), []byte(record), 0o600))
		d := disk{"v", files(singleNodeWriter)}
		for _, err := range []error{a.attach(d), a.detach(d), a.delete(d)} {
			wantCode(t, codes.Internal, err)
		}
	}
}
