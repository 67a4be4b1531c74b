package cli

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

// workload is an allocation with its mounts, of which the first is VOLCLAIM_MOUNT.
type workload struct {
	owner  structs.Owner
	node   structs.NodeID
	mounts []csimanager.Mount
}

var unsafeInVariable = regexp.MustCompile(`[^A-Z0-9]`)

func (w *workload) environment() []string {
	env := []string{"VOLCLAIM_ALLOC=" + w.owner.String(), "VOLCLAIM_NODE=" + string(w.node), "VOLCLAIM_MOUNT="}
	for i, m := range w.mounts {
		if i == 0 {
			env[len(env)-1] += m.Path
		}
		env = append(env, "VOLCLAIM_VOLUME_"+unsafeInVariable.ReplaceAllString(strings.ToUpper(string(m.Claim)), "_")+"="+m.Path)
	}
	return env
}

// run runs a shell command, and leaves none of its processes behind. Names and
// paths reach it only as variables, so that they stay text.
func (w *workload) run(ctx context.Context, script string) error {
	command := exec.CommandContext(ctx, "sh", "-c", script)
	command.Env = append(os.Environ(), w.environment()...)
	command.Stdout, command.Stderr, command.WaitDelay = os.Stderr, os.Stderr, killAfter
	defer inOwnGroup(command)()
	err := command.Run()
	if err != nil && ctx.Err() != nil {
		return fmt.Errorf("stopped: %w", context.Cause(ctx))
	}
	return err
}

// workloads lets a node stop the commands that use its mounts. The zero value is
// ready, and it is safe for concurrent use.
type workloads struct {
	mu      sync.Mutex
	running map[structs.OwnerID]func(error)
}

func (ws *workloads) run(ctx context.Context, w *workload, script string) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	exited := make(chan struct{})
	defer close(exited)
	ws.mu.Lock()
	if ws.running == nil {
		ws.running = make(map[structs.OwnerID]func(error))
	}
	ws.running[w.owner.ID] = func(cause error) { cancel(cause); <-exited }
	ws.mu.Unlock()
	return w.run(ctx, script)
}

// stopFor returns once the owner's command has exited, if it has one.
func (ws *workloads) stopFor(owner structs.OwnerID, cause error) {
	ws.mu.Lock()
	stop := ws.running[owner]
	ws.mu.Unlock()
	if stop != nil {
		stop(cause)
	}
}

func (ws *workloads) stop(owner structs.OwnerID) {
	ws.stopFor(owner, errors.New("its mounts were taken away"))
}

func (ws *workloads) lost(_ context.Context, err *csimanager.MountError) { ws.stopFor(err.Owner, err) }
