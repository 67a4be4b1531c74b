package cli

import "github.com/spf13/cobra"

// clusterCommands returns the commands that run a cluster and mend it.
func clusterCommands() []*cobra.Command {
	return []*cobra.Command{
		newServer(), newAgent(), newCerts(), newMembers(),
		newFence(), newDrain(), newForget(), newAudit(),
		newBackup(), newRestore(), newRecover(),
	}
}

// newGroup returns a command that only holds others.
func newGroup(use, short string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{
		Use: use, Short: short, Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(commands...)
	return cmd
}

func requireFlags(cmd *cobra.Command, names ...string) {
	for _, name := range names {
		cobra.CheckErr(cmd.MarkFlagRequired(name))
	}
}
