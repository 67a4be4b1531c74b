package chaos

import (
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/volclaim/volclaim/cmd/volclaim/internal/cli"
	"github.com/volclaim/volclaim/internal/testkit/mounttest"
)

// asCommand in the environment makes the test binary the volclaim command.
const asCommand = "VOLCLAIM_CHAOS_COMMAND"

func TestMain(m *testing.M) {
	if os.Getenv(asCommand) != "" {
		os.Exit(cli.Main(os.Args[1:]))
	}
	mounttest.Main(m)
}

// process is a server, an agent or a plugin, through all its restarts.
type process struct {
	t         *testing.T
	name, log string
	args, env []string

	pid atomic.Int64
	// cut holds back all its traffic with other processes.
	cut     atomic.Bool
	running sync.WaitGroup
}

func (p *process) start() {
	log, err := os.OpenFile(p.log, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		p.t.Error(err)
		return
	}
	defer log.Close()
	cmd := exec.Command("/proc/self/exe", p.args...)
	cmd.Env = append(append(os.Environ(), p.env...), asCommand+"=1")
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = log, log, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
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
