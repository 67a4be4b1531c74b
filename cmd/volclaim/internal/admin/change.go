package admin

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/volclaim/volclaim/cmd/volclaim/internal/local"
	"github.com/volclaim/volclaim/cmd/volclaim/internal/output"
	"github.com/volclaim/volclaim/cmd/volclaim/internal/subcommand"
	"github.com/volclaim/volclaim/cmd/volclaim/internal/target"
	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
)

// operation is a change to the state that the storage may have to follow, as when a volume
// is deleted: the commands commit at once, and the plugin's calls take a while.
type operation struct {
	commands []structs.Command
	// done says whether the storage has followed, and otherwise why its last call failed.
	done func(*state.Snapshot) (bool, *structs.Failure)
	// unfinished completes "recorded, but ..." for when the wait ends first.
	unfinished string
	// background says that a cluster is left to finish by itself, unless told to wait.
	background bool
	// warning is shown before anything changes.
	warning string
	// stops is "job" or "allocation", if the commands release one.
	stops string
}

// withoutStorage makes an operation that the storage has no part in.
func withoutStorage(commands ...structs.Command) *operation {
	return &operation{commands: commands, done: func(*state.Snapshot) (bool, *structs.Failure) { return true, nil }}
}

// planner makes an operation from the present state, --namespace and a command's arguments.
type planner func(s *state.Snapshot, namespace structs.Namespace, args []string) (*operation, error)

// change is a command that makes one operation, waits for it and then shows the status.
type change struct {
	plan      planner
	target    target.Flags
	plugins   local.PluginFlags
	format    output.Format
	namespace string
	secrets   []string
	timeout   time.Duration
}

func newChange(use, short string, args int, plan planner) *cobra.Command {
	c := &change{plan: plan}
	cmd := &cobra.Command{Use: use, Short: short, Args: cobra.ExactArgs(args), RunE: c.run, ValidArgsFunction: completeArguments(&c.target)}
	subcommand.AddFlags(cmd, &c.target, &c.plugins, &c.format)
	cmd.Flags().StringVarP(&c.namespace, "namespace", "n", string(structs.DefaultNamespace), "look in this `namespace`")
	cmd.Flags().StringArrayVar(&c.secrets, "secrets", nil, "resolve a --plugin's secrets from the Kubernetes Secrets in this `file`")
	cmd.Flags().DurationVar(&c.timeout, "timeout", subcommand.DefaultTimeout, "how long to wait for the storage")
	cmd.MarkFlagsMutuallyExclusive("plugin", "address")
	return cmd
}

func (c *change) run(cmd *cobra.Command, args []string) error {
	var finished bool
	r, err := target.Use(cmd, &c.target, func(b target.Backend) (_ *output.Report, err error) {
		if finished, err = c.apply(cmd, b, args); err != nil {
			return nil, err
		}
		return status(cmd, b)
	})
	if err != nil {
		return err
	}
	if err := c.format.Print(cmd, r); err != nil || finished {
		return err
	}
	return output.ErrBlocked
}

// apply tries the operation on a private copy of the state first, so that one that is
// refused halfway changes nothing.
func (c *change) apply(cmd *cobra.Command, b target.Backend, args []string) (finished bool, err error) {
	s, err := b.Snapshot(cmd.Context())
	if err != nil {
		return false, err
	}
	op, err := c.plan(s, structs.Namespace(c.namespace).OrDefault(), args)
	if err != nil {
		return false, err
	}
	if err := addCondition(cmd, s, op); err != nil {
		return false, err
	}
	if op.warning != "" {
		output.Warnf(cmd, "%s", op.warning)
	}
	for _, command := range op.commands {
		if s, err = s.With(command); err != nil {
			return false, err
		}
	}
	done, _ := op.done(s)
	dir, isLocal := b.(*local.DataDir)
	switch {
	case done, !isLocal && op.background && !cmd.Flags().Changed("timeout"):
		return true, target.ProposeAll(cmd.Context(), b, op.commands)
	case !isLocal:
		return c.commitAndWait(cmd, b, op)
	case !c.plugins.TouchesStorage(c.target.DataDir):
		output.Notef(cmd, "recorded; no storage is touched until `volclaim run --data-dir`, or a call with --plugin")
		return true, target.ProposeAll(cmd.Context(), b, op.commands)
	}

	runtime, err := c.plugins.Resume(cmd, dir, s, c.secrets)
	if err != nil {
		return false, err
	}
	defer func() { err = errors.Join(err, runtime.Close()) }()
	return c.commitAndWait(cmd, b, op)
}

// commitAndWait commits the operation, and waits for the storage.
func (c *change) commitAndWait(cmd *cobra.Command, b target.Backend, op *operation) (finished bool, err error) {
	if err := target.ProposeAll(cmd.Context(), b, op.commands); err != nil {
		return false, err
	}
	ctx, cancel := context.WithTimeout(cmd.Context(), c.timeout)
	defer cancel()
	var failure *structs.Failure
	_, err = target.Await(ctx, b, func(s *state.Snapshot) bool {
		finished, failure = op.done(s)
		return finished || failure != nil && failure.Final
	})
	switch {
	case finished:
	case err == nil:
		output.Notef(cmd, "failed: %s", failure.Message)
	case ctx.Err() != nil:
		output.Notef(cmd, "recorded, but %s", op.unfinished)
	default:
		return false, err
	}
	return finished, nil
}
