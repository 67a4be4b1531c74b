package mounttest

import (
	"os"
	"runtime"
	"testing"
)

// stateVariable tells a test binary, and the processes that it starts, how the attempt to isolate it ended: it is
// stateIsolated, or the reason why not.
const (
	stateVariable = "VOLCLAIM_MOUNTTEST"
	stateIsolated = "isolated"
)

// A Runner runs a package's tests and returns the exit code, as *testing.M does.
type Runner interface{ Run() int }

// Main runs the tests in a private mount namespace, and exits.
func Main(m Runner) { os.Exit(Isolated(m).Run()) }

// Isolated is Main for a TestMain that hands m on, as in testscript.Main(mounttest.Isolated(m), commands).
//
// Its Run starts the test binary again in a private mount namespace, inside a user namespace if it lacks the
// privilege. Where the system allows neither, the tests run in place and Require stops those that mount.
func Isolated(m Runner) Runner { return isolated{m} }

type isolated struct{ tests Runner }

func (i isolated) Run() int {
	if os.Getenv(stateVariable) != "" {
		return i.tests.Run()
	}
	code, err := runInNamespace()
	if err == nil {
		return code
	}
	_ = os.Setenv(stateVariable, "no private mount namespace: "+err.Error())
	return i.tests.Run()
}

// Require skips the test where the system forbids mounts, or fails it there if CI is "true".
func Require(t testing.TB) {
	t.Helper()
	switch state := os.Getenv(stateVariable); state {
	case "":
		t.Fatal("mounttest: TestMain must call mounttest.Main")
	case stateIsolated:
		if err := probeMount(t.TempDir()); err != nil {
			unavailable(t, "this system forbids bind mounts: "+err.Error())
		}
	default:
		unavailable(t, state)
	}
}

// RequireLoop is Require for a test that also needs loop devices, which a user namespace doesn't give.
func RequireLoop(t testing.TB) {
	t.Helper()
	Require(t)
	if err := probeLoop(); err != nil {
		unavailable(t, "this system gives no loop devices: "+err.Error())
	}
}

func unavailable(t testing.TB, reason string) {
	t.Helper()
	if os.Getenv("CI") == "true" && runtime.GOOS == "linux" {
		t.Fatalf("mount tests must run in CI, but %s", reason)
		return
	}
	t.Skip(reason)
}
