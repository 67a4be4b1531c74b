package local

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"

	"github.com/hashicorp/go-hclog"
	"github.com/spf13/cobra"

	"github.com/volclaim/volclaim"
	"github.com/volclaim/volclaim/cmd/volclaim/internal/output"
	"github.com/volclaim/volclaim/raftfsm/seal"
	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
)

// DataDir is an open data directory. It has no controller, so nothing touches storage
// unless the command starts a [Runtime] on it too.
type DataDir struct {
	*volclaim.Cluster
	path string
	// temporary is set without --data-dir, and has Close remove the directory.
	temporary bool
}

// isNew reports whether there is no data directory at a path yet, or just an empty one.
func isNew(dir string) bool {
	entries, err := os.ReadDir(dir)
	return errors.Is(err, fs.ErrNotExist) || err == nil && len(entries) == 0
}

// OpenExisting opens a data directory that holds a state. Its level stays as it is, so
// that a look with a newer build doesn't lock the older one out.
func OpenExisting(cmd *cobra.Command, dir string) (*DataDir, error) {
	if isNew(dir) {
		return nil, fmt.Errorf("%s holds no state; `volclaim place --data-dir` makes one", dir)
	}
	keys, err := LoadKeys(cmd)
	if err != nil {
		return nil, err
	}
	d := &DataDir{path: dir}
	if err = d.open(cmd, 1, keys); errors.Is(err, structs.ErrOutdated) {
		err = fmt.Errorf("%w; `volclaim place --data-dir` raises it", err)
	}
	return d, err
}

// ReadState returns the state of a data directory, which is empty if there is none yet.
func ReadState(cmd *cobra.Command, dir string) (*state.Snapshot, error) {
	if isNew(dir) {
		return state.NewStore().Snapshot(), nil
	}
	d, err := OpenExisting(cmd, dir)
	if errors.Is(err, structs.ErrOutdated) {
		// The key is refused until the level rises, and a look needs none before then.
		err = d.open(cmd, 1, nil)
	}
	if err != nil {
		return nil, err
	}
	return d.Store().Snapshot(), d.Close()
}

func (d *DataDir) open(cmd *cobra.Command, hold structs.Level, keys *seal.Keyring) (err error) {
	d.Cluster, err = volclaim.Open(cmd.Context(), volclaim.Config{
		DataDir: d.path, NoController: true, HoldLevel: hold, Keys: keys, Logger: output.NewLogger(cmd, hclog.Off),
	})
	return WithKeyRemedy(cmd, err)
}

// OpenChecked opens or makes a data directory, or a temporary one if dir is empty, but
// only if check accepts its state, so that bad input leaves no new directory behind.
func OpenChecked(cmd *cobra.Command, dir string, check func(*state.Snapshot) error) (*DataDir, error) {
	d, empty := &DataDir{path: dir, temporary: dir == ""}, isNew(dir)
	keys, err := LoadKeys(cmd)
	if err == nil && empty {
		err = check(state.NewStore().Snapshot())
	}
	if err == nil && d.temporary {
		d.path, err = makeTempDir()
	}
	if err != nil {
		return nil, err
	}
	if err := d.open(cmd, 0, keys); err != nil {
		return nil, errors.Join(err, d.removeIfTemporary())
	}
	// Another call may have filled the directory since we looked.
	if s := d.Store().Snapshot(); !empty || s.Index() > 0 {
		err = check(s)
	}
	if err != nil {
		return nil, errors.Join(err, d.Close())
	}
	return d, nil
}

// Close also removes a temporary directory.
func (d *DataDir) Close() error { return errors.Join(d.Cluster.Close(), d.removeIfTemporary()) }

func (d *DataDir) removeIfTemporary() error {
	if !d.temporary {
		return nil
	}
	// Removing a directory with a mount in it would empty the volume.
	if n, err := mountsUnder(d.path); err != nil || n > 0 {
		return errors.Join(err, fmt.Errorf("%s is left, since it still holds %s", d.path, output.Plural(n, "mount")))
	}
	return os.RemoveAll(d.path)
}

// makeTempDir returns a path as the mount table spells it.
func makeTempDir() (string, error) {
	dir, err := os.MkdirTemp("", "volclaim-")
	if err == nil {
		dir, err = filepath.Abs(dir)
	}
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(dir)
}

// makeSocketDir returns a directory whose path leaves room for a socket's name,
// within the 107 bytes that the system allows.
func makeSocketDir() (string, error) {
	parent := os.TempDir()
	if len(parent) > 60 || !filepath.IsAbs(parent) {
		parent = "/tmp"
	}
	return os.MkdirTemp(parent, "volclaim-")
}

var unsafeInName = regexp.MustCompile(`[^A-Za-z0-9_-]`)

// fileName turns any ID into a name of its own that stays in its directory. Data
// directories hold such names, so the result must never change.
func fileName[T ~string](id T) string {
	sum := sha256.Sum256([]byte(id))
	return fmt.Sprintf("%.40s-%x", unsafeInName.ReplaceAllString(string(id), "_"), sum[:8])
}
