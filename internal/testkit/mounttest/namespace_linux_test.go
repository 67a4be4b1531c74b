package mounttest

import (
	"fmt"
	"os"
	"testing"

	"golang.org/x/sys/unix"
)

func TestMain(m *testing.M) { Main(m) }

// verdict notes how a helper would have ended a test.
type verdict struct {
	testing.TB
	failed, skipped bool
}

func (v *verdict) Errorf(string, ...any) { v.failed = true }
func (v *verdict) Fatalf(string, ...any) { v.failed = true }
func (v *verdict) Skip(...any)           { v.skipped = true }

func TestMountIsHiddenFromParentAndReportedUntilGone(t *testing.T) {
	Require(t)
	parentTable := func() string {
		table, err := os.ReadFile(fmt.Sprintf("/proc/%d/mountinfo", os.Getppid()))
		if err != nil {
			t.Fatal(err)
		}
		return string(table)
	}
	dir, before := TempDir(t), parentTable()
	if err := unix.Mount(dir, dir, "", unix.MS_BIND, ""); err != nil {
		t.Fatal(err)
	}
	if parentTable() != before {
		t.Error("the mount reached the parent's namespace")
	}
	v := &verdict{TB: t}
	if AssertNoMounts(v, dir); !v.failed {
		t.Error("AssertNoMounts missed a mount")
	}
	UnmountAll(t, dir)
	AssertNoMounts(t, dir)
}

func TestForbiddenMountsSkipExceptInCI(t *testing.T) {
	t.Setenv(stateVariable, "no private mount namespace")
	for ci, wantFailure := range map[string]bool{"": false, "true": true} {
		t.Setenv("CI", ci)
		v := &verdict{TB: t}
		if Require(v); v.failed != wantFailure || v.skipped == wantFailure {
			t.Errorf("CI=%q: failed %v, skipped %v", ci, v.failed, v.skipped)
		}
	}
}
