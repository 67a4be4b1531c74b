package admin

import (
	"slices"

	"github.com/spf13/cobra"

	"github.com/volclaim/volclaim/cmd/volclaim/internal/local"
	"github.com/volclaim/volclaim/cmd/volclaim/internal/output"
	"github.com/volclaim/volclaim/cmd/volclaim/internal/target"
	"github.com/volclaim/volclaim/structs"
)

// NewStatus returns `volclaim status`.
func NewStatus() *cobra.Command {
	q := newQueryCommand("status", "Show volumes, disks, claims, free slots and problems", 0)
	q.cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		r, err := target.Use(cmd, &q.target, func(b target.Backend) (*output.Report, error) { return status(cmd, b) })
		if err != nil {
			return err
		}
		return q.format.Print(cmd, r)
	}
	return q.cmd
}

func status(cmd *cobra.Command, b target.Backend) (*output.Report, error) {
	r, err := output.NewStatusReport(cmd.Context(), b)
	if _, isLocal := b.(*local.DataDir); isLocal && err == nil {
		// It is this command that holds the level.
		r.Problems = slices.DeleteFunc(r.Problems, func(p output.Problem) bool { return p.Kind == structs.ProblemLevelBehind })
	}
	return r, err
}
