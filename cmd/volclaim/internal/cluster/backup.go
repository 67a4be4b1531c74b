package cluster

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/hashicorp/go-hclog"
	"github.com/spf13/cobra"

	"github.com/volclaim/volclaim"
	"github.com/volclaim/volclaim/cmd/volclaim/internal/output"
	"github.com/volclaim/volclaim/cmd/volclaim/internal/target"
	"github.com/volclaim/volclaim/raftfsm"
	"github.com/volclaim/volclaim/state"
)

// NewBackup returns `volclaim backup`.
func NewBackup() *cobra.Command {
	var t target.Flags
	cmd := &cobra.Command{
		Use:   "backup FILE",
		Short: "Write the whole state to a new file",
		Long:  "Write the whole state to a new file that only its owner can read. It holds inline secrets, unencrypted.",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if _, err := os.Lstat(args[0]); err == nil {
				return fmt.Errorf("%s exists; name a new file", args[0])
			}
			s, err := t.Snapshot(cmd)
			if err == nil {
				err = writeBackup(args[0], s)
			}
			if err == nil {
				output.Notef(cmd, "wrote the state at index %d to %s", s.Index(), args[0])
			}
			return err
		},
	}
	t.AddFlags(cmd)
	return cmd
}

// writeBackup gives the file its name only once it is whole.
func writeBackup(path string, s *state.Snapshot) error {
	f, err := os.CreateTemp(filepath.Dir(path), ".volclaim-backup-")
	if err != nil {
		return fmt.Errorf("write %s: %w", path, err)
	}
	defer os.Remove(f.Name())
	if err := errors.Join(raftfsm.WriteSnapshot(f, s), f.Sync(), f.Close()); err != nil {
		return err
	}
	return os.Rename(f.Name(), path)
}

const afterRecovery = "Give it the server's own --listen, --advertise and TLS flags, and then start `volclaim server`.\n" +
	"No other server of the old cluster may run again on its old directory.\n\n" +
	"A volume admits nothing until each node of its plugin has come back or been fenced with --off."

// NewRestore returns `volclaim restore`.
func NewRestore() *cobra.Command {
	cmd := newRecovery(func(ctx context.Context, config volclaim.Config, args []string) (*volclaim.Cluster, error) {
		backup, err := os.Open(args[0])
		if err != nil {
			return nil, err
		}
		defer backup.Close()
		cluster, err := volclaim.Restore(ctx, config, backup)
		if err != nil {
			return nil, fmt.Errorf("restore %s: %w", args[0], err)
		}
		return cluster, nil
	})
	cmd.Use, cmd.Args, cmd.Short = "restore --data-dir DIR FILE", cobra.ExactArgs(1), "Fill a new directory from a backup"
	cmd.Long = "Fill a new directory from a backup, for the only server of a new cluster.\n" + afterRecovery
	return cmd
}

// NewRecover returns `volclaim recover`.
func NewRecover() *cobra.Command {
	cmd := newRecovery(func(ctx context.Context, config volclaim.Config, _ []string) (*volclaim.Cluster, error) {
		return volclaim.Recover(ctx, config)
	})
	cmd.Use, cmd.Args, cmd.Short = "recover --data-dir DIR", cobra.NoArgs, "Carry on from one stopped server after the quorum is lost"
	cmd.Long = "Make a stopped server the only one of its cluster. What only the lost servers had is lost.\n" + afterRecovery
	return cmd
}

// newRecovery returns a command that opens a directory in a way of its own, and closes it
// again. Without a server's flags, the directory is one for --data-dir.
func newRecovery(open func(context.Context, volclaim.Config, []string) (*volclaim.Cluster, error)) *cobra.Command {
	var s serverFlags
	cmd := &cobra.Command{RunE: func(cmd *cobra.Command, args []string) (err error) {
		config := volclaim.Config{DataDir: s.dataDir, NoController: true, Logger: output.NewLogger(cmd, hclog.Off)}
		if s != (serverFlags{dataDir: s.dataDir}) {
			if config.Network, err = s.network(); err != nil {
				return err
			}
		}
		cluster, err := open(cmd.Context(), config, args)
		if err != nil {
			return err
		}
		nodes := cluster.Store().Snapshot().NodeCount()
		if err = cluster.Close(); err == nil {
			output.Notef(cmd, "%s is ready, and waits for %s to come back or be fenced", s.dataDir, output.Plural(nodes, "node"))
		}
		return err
	}}
	s.AddFlags(cmd)
	return cmd
}
