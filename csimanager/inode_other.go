//go:build !linux

package csimanager

import "io/fs"

// inodeOf is never reached, since a node runs only on Linux.
func inodeOf(fs.FileInfo) uint64 { return 0 }
