package spec

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

// readDirectory reads the files in a directory, in byte order.
func (l *loader) readDirectory(path string) {
	entries, err := os.ReadDir(path)
	if err != nil {
		l.failSystem(path, err)
		return
	}
	for _, entry := range entries {
		name := filepath.Join(path, entry.Name())
		switch info, err := os.Stat(name); {
		case err == nil && info.IsDir():
			l.readSubdirectory(name, entry)
		case err == nil && !info.Mode().IsRegular(), errors.Is(err, fs.ErrNotExist):
			// Opening a pipe would wait for ever, and editors leave dangling links as locks.
			l.warnf(Position{File: name}, "skipped: not a regular file")
		default:
			l.readFile(name, true)
		}
		if l.err != nil {
			l.blameTool(entries)
			return
		}
	}
}

func (l *loader) readSubdirectory(path string, entry fs.DirEntry) {
	switch at := (Position{File: path}); {
	case l.named[path], slices.Contains([]string{".git", ".hg", ".jj", ".svn"}, entry.Name()):
	case !l.options.Recursive:
		if inside, err := os.ReadDir(path); err != nil || len(inside) > 0 {
			l.warnf(at, "skipped: a folder; name it too, or use --recursive")
		}
	case !entry.IsDir():
		// A link may lead back to a folder above it.
		l.warnf(at, "skipped: a link to a folder; name it too")
	default:
		l.readDirectory(path)
	}
}

// blameTool adds to an error in a directory that its files are another tool's input.
// Patches and templates look like broken manifests, and an error drops the warnings.
func (l *loader) blameTool(entries []fs.DirEntry) {
	for _, entry := range entries {
		if advice := toolOfFile(entry.Name()); advice != "" && l.err.system == nil && !l.blamed {
			l.err.Cause, l.blamed = l.err.Cause+" (the directory holds "+advice+")", true
		}
	}
}
