package local

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"syscall"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/volclaim/volclaim/cmd/volclaim/internal/output"
)

// inNamespaceVariable keeps a process that still can't mount from starting another.
const inNamespaceVariable = "VOLCLAIM_IN_USER_NAMESPACE"

// CheckMayMount tries a bind mount, since a container may forbid one even to root.
func CheckMayMount() error {
	dir, err := os.MkdirTemp("", "volclaim-probe-")
	if err != nil {
		return err
	}
	defer os.Remove(dir)
	if err := unix.Mount(dir, dir, "", unix.MS_BIND, ""); err != nil {
		return fmt.Errorf("the local plugin needs root or a user namespace to mount (%w)", err)
	}
	return unix.Unmount(dir, unix.MNT_DETACH)
}

// EnsureMayMount returns nil if this process may mount. Otherwise it runs the whole
// command again in a user namespace, and returns its [output.ExitStatus].
func EnsureMayMount(ctx context.Context) error {
	denied := CheckMayMount()
	if denied == nil {
		return nil
	}
	const advice = "run it as root, allow unprivileged user namespaces, or name a running plugin with --plugin"
	self, err := os.Executable()
	if err != nil || os.Getenv(inNamespaceVariable) != "" {
		return fmt.Errorf("%w; %s", denied, advice)
	}
	// The death signal follows the thread that started the child, not the process.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	child := exec.CommandContext(ctx, self, os.Args[1:]...)
	child.Cancel = func() error { return child.Process.Signal(os.Interrupt) }
	child.Env = append(os.Environ(), inNamespaceVariable+"=1")
	child.Stdin, child.Stdout, child.Stderr = os.Stdin, os.Stdout, os.Stderr
	child.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}},
		Pdeathsig:   syscall.SIGKILL,
	}
	if err := child.Start(); err != nil {
		return fmt.Errorf("%w, and no user namespace can be made (%w); %s", denied, err, advice)
	}
	if err := child.Wait(); child.ProcessState.ExitCode() < 0 {
		return err
	}
	return output.ExitStatus(child.ProcessState.ExitCode())
}

// mountsUnder counts the mounts in a directory, whose path has no symbolic link.
func mountsUnder(dir string) (int, error) {
	mounts, err := mountinfo.GetMounts(mountinfo.PrefixFilter(dir))
	return len(mounts), err
}

// inOwnProcessGroup makes cancelling a command reach all that it has started, and returns
// a function that kills what is left: a stray process would keep a mount busy.
func inOwnProcessGroup(command *exec.Cmd) (kill func()) {
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	command.Cancel = func() error { return syscall.Kill(-command.Process.Pid, syscall.SIGTERM) }
	return func() {
		if command.Process != nil {
			_ = syscall.Kill(-command.Process.Pid, syscall.SIGKILL)
		}
	}
}
