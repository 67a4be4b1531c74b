package target

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/volclaim/volclaim/cmd/volclaim/internal/local"
	"github.com/volclaim/volclaim/query"
)

// Stream is [Use] for a command that prints while it asks. A data directory is closed again
// first, so that a pager which waits for a key doesn't keep it locked.
func (t *Flags) Stream(cmd *cobra.Command, do func(query.Source) error) error {
	if t.Remote.Given() {
		_, err := Use(cmd, t, func(b Backend) (struct{}, error) { return struct{}{}, do(b) })
		return err
	}
	source, err := Use(cmd, t, func(b Backend) (query.Source, error) {
		s, err := b.Snapshot(cmd.Context())
		return query.OfSnapshot(s), err
	})
	if err != nil {
		return err
	}
	return do(source)
}

// StreamCopy is [Flags.Stream] for shell completion, which must not touch a data directory. Opening
// one takes its lock and appends to its log, so a temporary copy of its state is opened instead.
func (t *Flags) StreamCopy(cmd *cobra.Command, do func(query.Source) error) error {
	if t.Remote.Given() || t.DataDir == "" {
		return t.Stream(cmd, do)
	}
	temp, err := os.MkdirTemp("", "volclaim-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(temp)
	if err := copyState(temp, t.DataDir); err != nil {
		return err
	}
	s, err := local.ReadState(cmd, temp)
	if err != nil {
		return err
	}
	return do(query.OfSnapshot(s))
}

// maxCopyBytes keeps a press of the tab key quick.
const maxCopyBytes = 32 << 20

// copyState copies a server's own files and its raft snapshots, and no volume or mount.
func copyState(to, from string) error {
	dir, left := os.DirFS(from), int64(maxCopyBytes)
	if _, err := fs.Stat(dir, "format.json"); err != nil {
		return err
	}
	return fs.WalkDir(dir, ".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil || path == ".":
			return err
		case entry.IsDir() && path == entry.Name() && path != "snapshots":
			return fs.SkipDir
		case entry.IsDir():
			return os.Mkdir(filepath.Join(to, path), 0o700)
		}
		info, err := entry.Info()
		if err != nil || !info.Mode().IsRegular() {
			return err
		}
		if left -= info.Size(); left < 0 {
			return errors.New("the state is too large to copy")
		}
		data, err := fs.ReadFile(dir, path)
		if err != nil {
			return err
		}
		return os.WriteFile(filepath.Join(to, path), data, 0o600)
	})
}
