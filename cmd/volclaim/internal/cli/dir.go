package cli

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
)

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
