package csimanager

import (
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/volclaim/volclaim/csimanager/internal/mounter"
	"github.com/volclaim/volclaim/internal/durable"
	"github.com/volclaim/volclaim/structs"
)

// identityFile is what a node's directory knows about itself. It is apart from the
// journal, which keeps the format of the first release.
type identityFile struct {
	path string
	// Directory is random, and made when the directory is first used.
	Directory string `json:"directory"`
	mounter.Home
}

func openIdentity(dir string) (*identityFile, error) {
	f := &identityFile{path: filepath.Join(dir, "identity.json")}
	switch err := durable.ReadJSON(f.path, f); {
	case errors.Is(err, fs.ErrNotExist):
		f.Directory = rand.Text()
		return f, durable.WriteJSON(f.path, f)
	case errors.Is(err, durable.ErrDamaged):
		return nil, fmt.Errorf("%w; remove the file, and fence the node if it has volumes mounted", err)
	default:
		return f, err
	}
}

func (f *identityFile) setHome(home mounter.Home) error {
	if home == f.Home {
		return nil
	}
	next := *f
	next.Home = home
	err := durable.WriteJSON(f.path, &next)
	if err == nil {
		*f = next
	}
	return err
}

// agent returns an ID that a restart or a reboot keeps, and a copy doesn't. A copy of
// the directory has another inode, and the clone of a whole machine has another UUID
// in its firmware, which only root can read.
func (f *identityFile) agent() (structs.AgentID, error) {
	dir, err := os.Stat(filepath.Dir(f.path))
	if err != nil {
		return "", err
	}
	firmware, _ := os.ReadFile("/sys/class/dmi/id/product_uuid")
	sum := sha256.Sum256(fmt.Appendf(nil, "%s\x00%d\x00%s", f.Directory, inodeOf(dir), firmware))
	return structs.AgentID(fmt.Sprintf("%x", sum[:12])), nil
}
