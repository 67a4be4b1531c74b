package csimanager

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/volclaim/volclaim/csimanager/internal/mounter"
	"github.com/volclaim/volclaim/csimanager/internal/mountpoint"
	"github.com/volclaim/volclaim/structs"
)

// mountTable is [mountpoint.Table], which a benchmark without mounts replaces.
type mountTable interface {
	Under(dir string) ([]string, error)
	Inspect(ctx context.Context, path string) (mountpoint.Mount, error)
	Measure(ctx context.Context, path string) (mountpoint.Space, error)
	SetRoot(ctx context.Context, path string, root *structs.RootAccess) error
	SetGroup(ctx context.Context, path string, group *structs.FSGroup) (mountpoint.Unchanged, error)
	Unmount(ctx context.Context, path string) error
	Remove(path string) error
}

// mountDir is the directory under which plugins mount.
type mountDir struct {
	// given is the path in the terms of the host's path mappings, and real is the
	// path in the terms of the mount table. A symbolic link makes them differ.
	given, real string
	table       mountTable
}

// A mountPath is relative to a mountDir.
type mountPath string

const (
	stagingRoot mountPath = "staging"
	targetRoot  mountPath = "claims"
)

// Who may pass is decided by the node's own directory, above these.
const mountDirMode = 0o711

func stagingPath(d mounter.Disk) mountPath { return stagingRoot + "/" + mountPath(d.Staging) }
func targetDir(t mounter.Target) mountPath { return targetRoot + "/" + mountPath(t.Dir) }

// targetPath has a parent of its own, since some plugins keep files beside it.
// Once that is removed, a publish that timed out has nowhere to land.
func targetPath(t mounter.Target) mountPath { return targetDir(t) + "/mount" }

func openMountDir(path string, newTable func(root string) mountTable) (d *mountDir, err error) {
	d = &mountDir{}
	if d.given, err = filepath.Abs(path); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(filepath.Dir(d.given), 0o700); err != nil {
		return nil, err
	}
	for _, root := range []mountPath{stagingRoot, targetRoot} {
		if err := os.MkdirAll(filepath.Join(d.given, string(root)), mountDirMode); err != nil {
			return nil, err
		}
	}
	if d.real, err = filepath.EvalSymlinks(d.given); err != nil {
		return nil, err
	}
	d.table = newTable(d.real)
	return d, nil
}

func (d *mountDir) resolved(path mountPath) string { return filepath.Join(d.real, string(path)) }

func (d *mountDir) seenBy(p *plugin, path mountPath) (string, error) {
	mapped, err := p.pluginPath(filepath.Join(d.given, string(path)))
	if err != nil {
		return p.pluginPath(d.resolved(path))
	}
	return mapped, nil
}

// make doesn't look at a directory that exists, where a dead mount may hang.
func (d *mountDir) make(path mountPath) error {
	if err := os.Mkdir(d.resolved(path), mountDirMode); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

// checkKnown refuses mounts that the journal doesn't know. The node would tell the
// servers that it has let go of their volumes, while workloads still write to them.
func (d *mountDir) checkKnown(records []mounter.Record) error {
	var known []mountPath
	for _, r := range records {
		if r.Disk.Staging != "" {
			known = append(known, stagingPath(r.Disk))
		}
		for _, target := range r.Targets {
			known = append(known, targetDir(target))
		}
	}
	points, err := d.table.Under(d.real)
	for _, point := range points {
		within := func(dir mountPath) bool { return strings.HasPrefix(point+"/", d.resolved(dir)+"/") }
		inside := strings.HasPrefix(point, d.resolved(stagingRoot)+"/") || strings.HasPrefix(point, d.resolved(targetRoot)+"/")
		if inside && !slices.ContainsFunc(known, within) {
			return structs.Errorf(structs.ErrConflict,
				"%q is mounted, but the node's journal doesn't know it; put the journal back, or stop the workload and unmount it", point)
		}
	}
	return err
}
