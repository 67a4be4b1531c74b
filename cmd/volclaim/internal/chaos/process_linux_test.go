package chaos

import (
	"context"
	"os"
	"os/exec"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/volclaim/volclaim/cmd/volclaim/internal/cli"
	"github.com/volclaim/volclaim/internal/testkit/mounttest"
	"github.com/volclaim/volclaim/structs"
)

// asCommand in the environment makes the test binary the volclaim command.
const asCommand = "VOLCLAIM_CHAOS_COMMAND"

func TestMain(m *testing.M) {
	if os.Getenv(asCommand) != "" {
		os.Exit(cli.Main(os.Args[1:]))
	}
	mounttest.Main(m)
}

// build is the path of a volclaim command.
type build string

const thisBuild build = "/proc/self/exe"

func (b build) command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, string(b), args...)
	cmd.Env, cmd.SysProcAttr = append(os.Environ(), asCommand+"=1"), &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return cmd
}

// run returns the output of a command that should end by itself.
func (b build) run(ctx context.Context, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	output, err := b.command(ctx, args...).CombinedOutput()
	return string(output), err
}

// process is a server, an agent or a plugin, through all its restarts.
type process struct {
	t         *testing.T
	name, log string
	build     build
	args, env []string
	// options follow args, and may differ from one start to the next.
	options []string

	pid atomic.Int64
	// cut holds back all its traffic with other processes.
	cut     atomic.Bool
	running sync.WaitGroup
}

// node returns the node that an agent serves.
func (p *process) node() structs.NodeID { return structs.NodeID(p.name) }

// logged returns the output of all its runs.
func (p *process) logged() string {
	log, _ := os.ReadFile(p.log) // One that has never run has none.
	return string(log)
}

func (p *process) start() {
	log, err := os.OpenFile(p.log, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		p.t.Error(err)
		return
	}
	defer log.Close()
	cmd := p.build.command(context.Background(), slices.Concat(p.args, p.options)...)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(cmd.Env, p.env...), log, log
	if err := cmd.Start(); err != nil {
		p.t.Error(err)
		return
	}
	p.pid.Store(int64(cmd.Process.Pid))
	p.running.Go(func() {
		if err := cmd.Wait(); p.pid.Swap(0) != 0 {
			p.t.Errorf("%s exited by itself: %v", p.name, err)
		}
	})
}

func (p *process) signal(signal syscall.Signal) {
	if pid := p.pid.Load(); pid != 0 {
		_ = syscall.Kill(int(pid), signal) // If it has exited, that is reported.
	}
}

func (p *process) kill() {
	if pid := p.pid.Swap(0); pid != 0 {
		_ = syscall.Kill(int(pid), syscall.SIGKILL)
	}
	p.running.Wait()
}

// stop ends the process as a service manager does.
func (p *process) stop() {
	if pid := int(p.pid.Swap(0)); pid != 0 {
		_ = syscall.Kill(pid, syscall.SIGTERM)
		overdue := time.AfterFunc(patience, func() {
			p.t.Errorf("%s doesn't end on SIGTERM", p.name)
			_ = syscall.Kill(pid, syscall.SIGKILL)
		})
		defer overdue.Stop()
	}
	p.running.Wait()
}
