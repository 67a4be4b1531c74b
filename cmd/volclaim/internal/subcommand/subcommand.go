// Package subcommand holds what all of volclaim's commands share in declaring themselves to cobra.
package subcommand

import (
	"time"

	"github.com/spf13/cobra"
)

// DefaultTimeout is the default of each --timeout flag.
const DefaultTimeout = 2 * time.Minute

// FlagSet is a few flags that several commands share, with their values.
type FlagSet interface{ AddFlags(*cobra.Command) }

// AddFlags gives a command the flags of each set.
func AddFlags(cmd *cobra.Command, sets ...FlagSet) {
	for _, set := range sets {
		set.AddFlags(cmd)
	}
}

// Group returns a command that only holds others.
func Group(use, short string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{
		Use: use, Short: short, Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(commands...)
	return cmd
}

// RequireFlags makes the command fail unless each of these flags is given.
func RequireFlags(cmd *cobra.Command, names ...string) {
	for _, name := range names {
		cobra.CheckErr(cmd.MarkFlagRequired(name))
	}
}
