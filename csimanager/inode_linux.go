package csimanager

import (
	"io/fs"
	"syscall"
)

func inodeOf(file fs.FileInfo) uint64 { return file.Sys().(*syscall.Stat_t).Ino }
