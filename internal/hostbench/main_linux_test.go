package hostbench

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"testing"
)

const isolatedVariable = "VOLCLAIM_HOSTBENCH_ISOLATED"

// TestMain runs the benchmarks in a private mount namespace, where the system allows one.
// Package mounttest does the same, but the last release has it under another path.
func TestMain(m *testing.M) {
	if os.Getenv(isolatedVariable) != "" {
		os.Exit(m.Run())
	}
	// The death signal follows the thread that started the child.
	runtime.LockOSThread()
	child := exec.Command("/proc/self/exe", os.Args[1:]...)
	child.Env, child.Stdout, child.Stderr = append(os.Environ(), isolatedVariable+"=yes"), os.Stdout, os.Stderr
	child.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS, Pdeathsig: syscall.SIGKILL}
	if os.Geteuid() != 0 {
		child.SysProcAttr.Cloneflags = syscall.CLONE_NEWUSER
		child.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
		child.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
	}
	if child.Start() != nil {
		runtime.UnlockOSThread()
		os.Exit(m.Run())
	}
	if err := child.Wait(); err != nil {
		fmt.Fprintln(os.Stderr, "hostbench:", err)
		os.Exit(1)
	}
}

func livesRequireMounts(b *testing.B) {
	if os.Getenv(isolatedVariable) == "" {
		b.Skip("this system gives no private mount namespace")
	}
}
