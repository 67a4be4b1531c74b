//go:build linux

package localplugin

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/volclaim/volclaim/internal/testkit/mounttest"
)

func TestMain(m *testing.M) {
	if dir := os.Getenv(serveVariable); dir != "" {
		serveUntilKilled(dir)
	}
	mounttest.Main(m)
}

// A cloud is a root, with a directory beside it for sockets and mounts.
type cloud struct {
	t   *testing.T
	dir string
}

func newCloud(t *testing.T) cloud {
	c := cloud{t, mounttest.TempDir(t)}
	t.Cleanup(func() { mounttest.AssertNoMounts(t, c.dir) })
	return c
}

func (c cloud) store() store { return store{filepath.Join(c.dir, "root")} }

// A host calls one node's server through its socket.
type host struct {
	cloud
	csi.ControllerClient
	csi.GroupControllerClient
	csi.NodeClient
	csi.IdentityClient
	id     string
	server *Server
	config Config
}

func (c cloud) start(id string, cfg Config) *host {
	c.t.Helper()
	cfg.Root, cfg.NodeID = c.store().root, id
	server, err := Listen(filepath.Join(c.dir, id+".sock"), cfg)
	must(c.t, err)
	c.t.Cleanup(func() { server.Close() })
	h := c.dial(id)
	h.server, h.config = server, cfg
	return h
}

func (c cloud) dial(id string) *host {
	conn, err := grpc.NewClient("unix://"+filepath.Join(c.dir, id+".sock"), grpc.WithTransportCredentials(insecure.NewCredentials()))
	must(c.t, err)
	c.t.Cleanup(func() { conn.Close() })
	return &host{c, csi.NewControllerClient(conn), csi.NewGroupControllerClient(conn), csi.NewNodeClient(conn), csi.NewIdentityClient(conn), id, nil, Config{}}
}

func must(t *testing.T, errs ...error) {
	t.Helper()
	for i, err := range errs {
		if err != nil {
			t.Fatalf("step %d: %v", i+1, err)
		}
	}
}

func wantCode(t *testing.T, want codes.Code, err error) {
	t.Helper()
	if status.Code(err) != want {
		t.Errorf("got %v, want %v", err, want)
	}
}

func errOf[T any](_ T, err error) error { return err }

func files(m mode, flags ...string) *csi.VolumeCapability {
	return &csi.VolumeCapability{
		AccessType: &csi.VolumeCapability_Mount{Mount: &csi.VolumeCapability_MountVolume{MountFlags: flags}},
		AccessMode: &csi.VolumeCapability_AccessMode{Mode: m},
	}
}

func block(m mode) *csi.VolumeCapability {
	c := files(m)
	c.AccessType = &csi.VolumeCapability_Block{Block: &csi.VolumeCapability_BlockVolume{}}
	return c
}

// A disk is a volume as a caller uses it.
type disk struct {
	id         string
	capability *csi.VolumeCapability
}

func (d disk) as(c *csi.VolumeCapability) disk { return disk{d.id, c} }

const mebibyte = 1 << 20

func request(name string, c *csi.VolumeCapability) *csi.CreateVolumeRequest {
	return &csi.CreateVolumeRequest{
		Name: name, VolumeCapabilities: []*csi.VolumeCapability{c}, CapacityRange: &csi.CapacityRange{RequiredBytes: mebibyte},
	}
}

func (h *host) createFrom(req *csi.CreateVolumeRequest) (disk, error) {
	reply, err := h.CreateVolume(h.t.Context(), req)
	return disk{reply.GetVolume().GetVolumeId(), req.GetVolumeCapabilities()[0]}, err
}

func (h *host) create(name string, c *csi.VolumeCapability) disk {
	h.t.Helper()
	d, err := h.createFrom(request(name, c))
	must(h.t, err)
	return d
}

func (h *host) delete(d disk) error {
	return errOf(h.DeleteVolume(h.t.Context(), &csi.DeleteVolumeRequest{VolumeId: d.id}))
}

func (h *host) attachTo(node string, d disk, readOnly bool) error {
	return errOf(h.ControllerPublishVolume(h.t.Context(), &csi.ControllerPublishVolumeRequest{
		VolumeId: d.id, NodeId: node, VolumeCapability: d.capability, Readonly: readOnly,
	}))
}

func (h *host) attach(d disk) error { return h.attachTo(h.id, d, false) }

func (h *host) detach(d disk) error {
	return errOf(h.ControllerUnpublishVolume(h.t.Context(), &csi.ControllerUnpublishVolumeRequest{VolumeId: d.id, NodeId: h.id}))
}

func (h *host) expand(d disk, size int64) error {
	return errOf(h.ControllerExpandVolume(h.t.Context(), &csi.ControllerExpandVolumeRequest{
		VolumeId: d.id, CapacityRange: &csi.CapacityRange{RequiredBytes: size},
	}))
}

func (h *host) snapshot(name string, d disk) (id string, err error) {
	reply, err := h.CreateSnapshot(h.t.Context(), &csi.CreateSnapshotRequest{Name: name, SourceVolumeId: d.id})
	return reply.GetSnapshot().GetSnapshotId(), err
}

func (h *host) path(d disk, name string) string {
	return filepath.Join(h.dir, h.id, digest(d.id), name)
}

func (h *host) stage(d disk) error {
	if err := os.MkdirAll(h.path(d, "staging"), 0o700); err != nil {
		return err
	}
	return errOf(h.NodeStageVolume(h.t.Context(), &csi.NodeStageVolumeRequest{
		VolumeId: d.id, StagingTargetPath: h.path(d, "staging"), VolumeCapability: d.capability,
	}))
}

func (h *host) unstage(d disk) error {
	return errOf(h.NodeUnstageVolume(h.t.Context(), &csi.NodeUnstageVolumeRequest{VolumeId: d.id, StagingTargetPath: h.path(d, "staging")}))
}

func (h *host) publish(d disk, target string, readOnly bool) error {
	if err := os.MkdirAll(h.path(d, ""), 0o700); err != nil {
		return err
	}
	return errOf(h.NodePublishVolume(h.t.Context(), &csi.NodePublishVolumeRequest{
		VolumeId: d.id, StagingTargetPath: h.path(d, "staging"), TargetPath: h.path(d, target),
		VolumeCapability: d.capability, Readonly: readOnly,
	}))
}

func (h *host) unpublish(d disk, target string) error {
	return errOf(h.NodeUnpublishVolume(h.t.Context(), &csi.NodeUnpublishVolumeRequest{VolumeId: d.id, TargetPath: h.path(d, target)}))
}

// mount takes a volume to the target "t", and returns that path.
func (h *host) mount(d disk) string {
	h.t.Helper()
	must(h.t, h.attach(d), h.stage(d), h.publish(d, "t", false))
	return h.path(d, "t")
}

func (h *host) unmount(d disk) {
	h.t.Helper()
	must(h.t, h.unpublish(d, "t"), h.unstage(d), h.detach(d))
}

func write(dir, text string) error { return os.WriteFile(filepath.Join(dir, "f"), []byte(text), 0o600) }

func wantText(t *testing.T, dir, want string) {
	t.Helper()
	if got, err := os.ReadFile(filepath.Join(dir, "f")); string(got) != want {
		t.Errorf("read %q (%v), want %q", got, err, want)
	}
}
