package admin

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/volclaim/volclaim/cmd/volclaim/internal/local"
	"github.com/volclaim/volclaim/cmd/volclaim/internal/output"
	"github.com/volclaim/volclaim/cmd/volclaim/internal/subcommand"
	"github.com/volclaim/volclaim/cmd/volclaim/internal/target"
	"github.com/volclaim/volclaim/csimanager"
	"github.com/volclaim/volclaim/transport"
)

type auditCommand struct {
	target  target.Flags
	plugins local.PluginFlags
	format  output.Format
}

// NewAudit returns `volclaim audit`.
func NewAudit() *cobra.Command {
	var a auditCommand
	cmd := &cobra.Command{
		Use:   "audit",
		Short: "Compare the state with the nodes' journals and the storage",
		Long: "List each difference, and each node or plugin that couldn't be asked. The exit status is 2 if there is one.\n" +
			"With --data-dir its nodes and controller run meanwhile, and carry on with any unfinished step.",
		Args: cobra.NoArgs,
		RunE: a.run,
	}
	subcommand.AddFlags(cmd, &a.target, &a.plugins, &a.format)
	cmd.MarkFlagsMutuallyExclusive("plugin", "address")
	return cmd
}

func (a *auditCommand) run(cmd *cobra.Command, _ []string) error {
	findings, err := target.Use(cmd, &a.target, func(b target.Backend) ([]csimanager.Finding, error) {
		if client, ok := b.(*transport.Client); ok {
			return client.Audit(cmd.Context())
		}
		return a.auditDataDir(cmd, b.(*local.DataDir))
	})
	if err == nil {
		err = a.format.PrintFindings(cmd, findings)
	}
	if err == nil && len(findings) > 0 {
		return output.ErrBlocked
	}
	return err
}

func (a *auditCommand) auditDataDir(cmd *cobra.Command, dir *local.DataDir) ([]csimanager.Finding, error) {
	if !a.plugins.TouchesStorage(a.target.DataDir) {
		output.Notef(cmd, "%s has touched no storage, so there is nothing to compare", a.target.DataDir)
		return nil, nil
	}
	runtime, err := a.plugins.Resume(cmd, dir, dir.Store().Snapshot(), nil)
	if err != nil {
		return nil, err
	}
	findings, err := runtime.Audit(cmd.Context())
	return findings, errors.Join(err, runtime.Close())
}
