package local

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/volclaim/volclaim/csimanager"
	"github.com/volclaim/volclaim/structs"
)

// killAfter is how long a command has to exit once it is told to.
const killAfter = 5 * time.Second

// Workload is an allocation with its mounts, of which the first is VOLCLAIM_MOUNT.
type Workload struct {
	Owner  structs.Owner
	Node   structs.NodeID
	Mounts []csimanager.Mount
}

var unsafeInVariable = regexp.MustCompile(`[^A-Z0-9]`)

func (w *Workload) environment() []string {
	env := []string{"VOLCLAIM_ALLOC=" + w.Owner.String(), "VOLCLAIM_NODE=" + string(w.Node), "VOLCLAIM_MOUNT="}
	for i, m := range w.Mounts {
		if i == 0 {
			env[len(env)-1] += m.Path
		}
		env = append(env, "VOLCLAIM_VOLUME_"+unsafeInVariable.ReplaceAllString(strings.ToUpper(string(m.Claim)), "_")+"="+m.Path)
	}
	return env
}

// Run runs a shell command, and leaves none of its processes behind. Names and
// paths reach it only as variables, so that they stay text.
func (w *Workload) Run(ctx context.Context, script string) error {
	command := exec.CommandContext(ctx, "sh", "-c", script)
	command.Env = append(os.Environ(), w.environment()...)
	command.Stdout, command.Stderr, command.WaitDelay = os.Stderr, os.Stderr, killAfter
	defer inOwnProcessGroup(command)()
	err := command.Run()
	if err != nil && ctx.Err() != nil {
		return fmt.Errorf("stopped: %w", context.Cause(ctx))
	}
	return err
}

// Workloads lets a node stop the commands that use its mounts. The zero value is
// ready, and it is safe for concurrent use.
type Workloads struct {
	mu      sync.Mutex
	running map[structs.OwnerID]func(error)
}

// Run is [Workload.Run], which the other methods can then stop.
func (ws *Workloads) Run(ctx context.Context, w *Workload, script string) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	exited := make(chan struct{})
	defer close(exited)
	ws.mu.Lock()
	if ws.running == nil {
		ws.running = make(map[structs.OwnerID]func(error))
	}
	ws.running[w.Owner.ID] = func(cause error) { cancel(cause); <-exited }
	ws.mu.Unlock()
	return w.Run(ctx, script)
}

// stopFor returns once the owner's command has exited, if it has one.
func (ws *Workloads) stopFor(owner structs.OwnerID, cause error) {
	ws.mu.Lock()
	stop := ws.running[owner]
	ws.mu.Unlock()
	if stop != nil {
		stop(cause)
	}
}

// Stop ends an owner's command, since its node is about to unmount.
func (ws *Workloads) Stop(owner structs.OwnerID) {
	ws.stopFor(owner, errors.New("its mounts were taken away"))
}

// StopOnLostMount ends the command whose mount has died.
func (ws *Workloads) StopOnLostMount(_ context.Context, err *csimanager.MountError) {
	ws.stopFor(err.Owner, err)
}
