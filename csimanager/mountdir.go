package csimanager

import (
	"cmp"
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
	Others(sources, known []string) ([]string, error)
	MadeFrom(staging string) ([]string, error)
	CheckStaged(target, staging string) error
	Resolve(ctx context.Context, path string) (string, error)
	Inspect(ctx context.Context, path string) (mountpoint.Mount, error)
	Measure(ctx context.Context, path string) (mountpoint.Space, error)
	SetRoot(ctx context.Context, path string, root *structs.RootAccess) error
	SetGroup(ctx context.Context, path string, group *structs.FSGroup) (mountpoint.Unchanged, error)
	Unmount(ctx context.Context, path string) error
	Remove(path string) error
}

// mountDir is the directory under which plugins mount.
type mountDir struct {
	// given is the path in the terms of the machine's path mappings, and real is the
	// path in the terms of the mount table. A symbolic link makes them differ.
	given, real string
	table       mountTable
}

// A mountPath is relative to a mountDir, or absolute if it was adopted.
type mountPath string

const (
	stagingRoot mountPath = "staging"
	targetRoot  mountPath = "claims"
)

// Who may pass is decided by the node's own directory, above these.
const mountDirMode = 0o711

func stagingPath(d mounter.Disk) mountPath {
	return cmp.Or(mountPath(d.StagedAt.Real), stagingRoot+"/"+mountPath(d.Staging))
}

func targetDir(t mounter.Target) mountPath { return targetRoot + "/" + mountPath(t.Dir) }

// targetPath has a parent of its own, since some plugins keep files beside it.
// Once that is removed, a publish that timed out has nowhere to land.
func targetPath(t mounter.Target) mountPath {
	return cmp.Or(mountPath(t.At.Real), targetDir(t)+"/mount")
}

func openMountDir(path string, table mountTable) (d *mountDir, err error) {
	d = &mountDir{table: table}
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
	return d, nil
}

func (d *mountDir) resolved(path mountPath) string {
	if filepath.IsAbs(string(path)) {
		return string(path)
	}
	return filepath.Join(d.real, string(path))
}

func (d *mountDir) asGiven(path mountPath) string { return filepath.Join(d.given, string(path)) }

// realPaths returns a mount's paths in the mount table's terms. Staging is empty if there is none.
func (d *mountDir) realPaths(disk mounter.Disk, t mounter.Target) (target, staging string) {
	if disk.Staging != "" {
		staging = d.resolved(stagingPath(disk))
	}
	return d.resolved(targetPath(t)), staging
}

// seenBy takes the path's adopted form, if it has one.
func (d *mountDir) seenBy(p *plugin, path mountPath, adopted mounter.Path) (string, error) {
	mapped, err := p.pluginPath(cmp.Or(adopted.Given, d.asGiven(path)))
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
	disowned, err := d.readNotes(disownedNotes)
	if err = cmp.Or(err, d.checkAdoptedKnown(records)); err != nil {
		return err
	}
	var known []mountPath
	for _, path := range disowned {
		known = append(known, mountPath(path))
	}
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
			return unknownMountError(point)
		}
	}
	return err
}
