package spec

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// maxFileBytes is the limit on one file.
const maxFileBytes = 64 << 20

// Options adjust how files are read. The zero value is ready to use.
type Options struct {
	// Vars gives values to the variables of Nomad jobs, as --var does.
	Vars map[string]string
	// Stdin is what the path "-" reads. Without it, that path is an error.
	Stdin io.Reader
	// Recursive makes a directory stand for the files in its folders too.
	Recursive bool
	// State is where the bundle will be registered. Without it, the bundle holds only
	// what a state at level 1 accepts, and warnings name what that leaves out.
	State State
}

// File is a file in memory.
type File struct {
	// Name is used only in messages.
	Name string
	Data []byte
}

// Read reads the files at paths. A directory stands for the files directly in
// it, in byte order, of which folders and those of no known kind are skipped with a
// warning. Every error is an [*Error].
func Read(paths []string, options Options) (*Bundle, error) {
	l := newLoader(options)
	for _, path := range paths {
		l.named[filepath.Clean(path)] = true
	}
	for _, path := range paths {
		if l.err == nil {
			l.readPath(path)
		}
	}
	return l.finish()
}

// Parse is like [Read] for files in memory. It neither changes nor keeps their data.
func Parse(files []File, options Options) (*Bundle, error) {
	l := newLoader(options)
	for _, file := range files {
		if l.err == nil {
			l.parse(file, false)
		}
	}
	return l.finish()
}

func (l *loader) readPath(path string) {
	if path == "-" {
		l.readStdin()
		return
	}
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		l.readFile(path, false)
		return
	}
	known := l.knownFiles
	if l.readDirectory(path); l.knownFiles == known {
		l.warnf(Position{File: path}, "the directory holds no file of a known kind")
	}
}

func (l *loader) readStdin() {
	const name = "<stdin>"
	switch {
	case l.options.Stdin == nil:
		l.failf(Position{File: name}, "there is no standard input to read")
	case !l.stdinRead:
		l.stdinRead = true
		l.readAll(name, l.options.Stdin, false)
	}
}

func (l *loader) readFile(path string, inDirectory bool) {
	f, err := os.Open(path)
	if err != nil {
		l.failSystem(path, err)
		return
	}
	defer f.Close()
	if info, err := f.Stat(); err == nil && info.Size() > maxFileBytes {
		l.failTooLarge(path)
		return
	}
	l.readAll(path, f, inDirectory)
}

func (l *loader) readAll(name string, r io.Reader, inDirectory bool) {
	data, err := io.ReadAll(io.LimitReader(r, maxFileBytes+1))
	if err != nil {
		l.failSystem(name, err)
		return
	}
	l.parse(File{name, data}, inDirectory)
}

func (l *loader) failTooLarge(name string) {
	l.failf(Position{File: name}, "the file is larger than the limit of %d MiB", maxFileBytes>>20)
}

func (l *loader) failSystem(name string, err error) {
	cause := err
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		cause = pathErr.Err
	}
	l.err = &Error{Position: Position{File: name}, Cause: printable(cause.Error()), system: err}
}
