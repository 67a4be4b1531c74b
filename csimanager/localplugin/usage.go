//go:build linux

package localplugin

import (
	"cmp"
	"context"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

func notAt(volumeID, path string) error {
	return status.Errorf(codes.NotFound, "volume %q is not mounted at %q", volumeID, path)
}

// NodeGetVolumeStats takes no lock, so that measuring a volume never holds up a mount.
func (p *plugin) NodeGetVolumeStats(ctx context.Context, req *csi.NodeGetVolumeStatsRequest) (*csi.NodeGetVolumeStatsResponse, error) {
	id, path := req.GetVolumeId(), req.GetVolumePath()
	if path == "" {
		return nil, missing("volume_path")
	}
	if !p.isMounted(id, path) {
		return nil, notAt(id, path)
	}
	v, err := p.useVolume(id)
	if err != nil {
		return nil, err
	}
	info, err := os.Lstat(path)
	if err != nil {
		return nil, err
	}
	if info.IsDir() {
		usage, err := measureFiles(ctx, p.store.volumeContent(id).files, v.Size)
		return &csi.NodeGetVolumeStatsResponse{Usage: usage}, err
	}
	device, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer device.Close()
	size, err := device.Seek(0, io.SeekEnd)
	return &csi.NodeGetVolumeStatsResponse{Usage: []*csi.VolumeUsage{{Unit: csi.VolumeUsage_BYTES, Total: size}}}, err
}

// measureFiles counts the volume's own files, since statfs would count all that shares the root's file system.
func measureFiles(ctx context.Context, dir string, size int64) ([]*csi.VolumeUsage, error) {
	var host unix.Statfs_t
	if err := unix.Statfs(dir, &host); err != nil {
		return nil, &os.PathError{Op: "statfs", Path: dir, Err: err}
	}
	var bytes, inodes int64
	err := filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		var stat syscall.Stat_t
		if err == nil && syscall.Lstat(path, &stat) == nil {
			bytes, inodes = bytes+stat.Blocks*sectorSize, inodes+1
		}
		return cmp.Or(ignoreMissing(err), ctx.Err())
	})
	free := int64(host.Bavail * uint64(host.Bsize))
	size = cmp.Or(size, bytes+free)
	return []*csi.VolumeUsage{
		{Unit: csi.VolumeUsage_BYTES, Total: size, Used: bytes, Available: max(0, min(size-bytes, free))},
		{Unit: csi.VolumeUsage_INODES, Total: inodes + int64(host.Ffree), Used: inodes, Available: int64(host.Ffree)},
	}, err
}

func (p *plugin) NodeExpandVolume(_ context.Context, req *csi.NodeExpandVolumeRequest) (*csi.NodeExpandVolumeResponse, error) {
	id, path := req.GetVolumeId(), req.GetVolumePath()
	if path == "" {
		return nil, missing("volume_path")
	}
	if err := checkRange(req.GetCapacityRange()); err != nil {
		return nil, err
	}
	m, release, err := p.beginNodeCall(id)
	if err != nil {
		return nil, err
	}
	defer release()
	if !p.isMounted(id, path) && !p.isStaged(m, filepath.Clean(path)) {
		return nil, notAt(id, path)
	}
	v, err := p.useVolume(id)
	if err != nil {
		return nil, err
	}
	if required := req.GetCapacityRange().GetRequiredBytes(); v.Size > 0 && required > v.Size {
		return nil, status.Errorf(codes.OutOfRange, "volume %q has %d bytes: the controller must expand it to %d first", id, v.Size, required)
	}
	for _, readOnly := range []bool{false, true} {
		if p.usesLoop(m, readOnly) {
			if err := p.loop(id, readOnly).resize(); err != nil {
				return nil, err
			}
		}
	}
	return &csi.NodeExpandVolumeResponse{CapacityBytes: v.Size}, nil
}
