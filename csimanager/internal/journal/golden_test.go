package journal

import (
	"flag"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/volclaim/volclaim/csimanager/internal/mounter"
)

var record = flag.Bool("record", false, "write testdata/format-2.db anew, which is right only until format 2 is released")

// goldenShared is what testdata/format-2.db holds: those of format 1, and one with each field that
// came later. Neither may ever change.
func goldenShared() []mounter.Record {
	adopted := golden()[0]
	adopted.Disk.Generation, adopted.Disk.Group, adopted.Disk.Foreign = 400, "2000", true
	adopted.Disk.StagedAt = mounter.Path{Given: "/srv/other/staging", Real: "/data/other/staging"}
	adopted.Targets[0].At, adopted.Targets[0].Transfer = mounter.Path{Given: "/srv/other/web", Real: "/data/other/web"}, "in"
	adopted.Targets[1].Leaving, adopted.Targets[1].Transfer = mounter.Updated, "out"
	return append(golden(), adopted)
}

func TestFormatTwoStaysReadable(t *testing.T) {
	const goldenPath = "testdata/format-2.db"
	if *record {
		path := filepath.Join(t.TempDir(), "journal.db")
		j, _, err := Open(path, "n1")
		check(t, err)
		for _, r := range goldenShared() {
			check(t, save(j, &r))
		}
		check(t, j.Close())
		content, err := os.ReadFile(path)
		check(t, err)
		check(t, os.WriteFile(goldenPath, content, 0o644))
	}
	content, err := os.ReadFile(goldenPath)
	check(t, err)
	records, err := read(fileOf(t, content))
	check(t, err)
	if diff := cmp.Diff(goldenShared(), records); diff != "" {
		t.Error(diff)
	}
}
