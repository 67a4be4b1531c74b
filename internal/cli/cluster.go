package cli

import "github.com/spf13/cobra"

// clusterCommands returns the commands that run a cluster and mend it.
func clusterCommands() []*cobra.Command { return nil }
