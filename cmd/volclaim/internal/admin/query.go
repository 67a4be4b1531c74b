package admin

import (
	"github.com/spf13/cobra"

	"github.com/volclaim/volclaim/cmd/volclaim/internal/output"
	"github.com/volclaim/volclaim/cmd/volclaim/internal/subcommand"
	"github.com/volclaim/volclaim/cmd/volclaim/internal/target"
	"github.com/volclaim/volclaim/query"
)

// queryCommand is a command that only asks questions, as a reader's certificate may.
type queryCommand struct {
	cmd    *cobra.Command
	target target.Flags
	format output.Format
	filter query.Filter
}

// newQueryCommand leaves the command's RunE to its caller.
func newQueryCommand(use, short string, args int, filters ...filterFlag) *queryCommand {
	q := &queryCommand{cmd: &cobra.Command{Use: use, Short: short, Args: cobra.ExactArgs(args)}}
	subcommand.AddFlags(q.cmd, &q.target, &q.format)
	for _, add := range filters {
		add(q)
	}
	q.cmd.ValidArgsFunction = completeArguments(&q.target)
	return q
}

// filterFlag gives a command the flag for one field of its filter.
type filterFlag func(*queryCommand)

func byNamespace(q *queryCommand) {
	q.cmd.Flags().StringVarP((*string)(&q.filter.Namespace), "namespace", "n", "", "list only this `namespace`")
}

func byVolume(q *queryCommand) {
	q.addFilter("volume", (*string)(&q.filter.Volume), "list only those of this `volume`", completeNames(&q.target, "VOLUME"))
}

func byNode(q *queryCommand) {
	q.addFilter("node", (*string)(&q.filter.Node), "list only those on this `node`", completeNames(&q.target, "NODE"))
}

func byPlugin(q *queryCommand) {
	q.addFilter("plugin", (*string)(&q.filter.Plugin), "list only those of this `plugin`", completeNames(&q.target, "PLUGIN"))
}

func byAllocation(q *queryCommand) {
	q.addFilter("allocation", &q.filter.Allocation, "list only those of the allocation or job with this `name` or ID", completeNames(&q.target, "JOB|ALLOCATION"))
}

func byState[S ~string](usage string, states ...S) filterFlag {
	names := make([]string, len(states))
	for i, state := range states {
		names[i] = string(state)
		usage += " " + names[i] + ","
	}
	return func(q *queryCommand) {
		q.addFilter("state", &q.filter.State, usage[:len(usage)-1], cobra.FixedCompletions(names, cobra.ShellCompDirectiveNoFileComp))
	}
}

func (q *queryCommand) addFilter(name string, value *string, usage string, complete cobra.CompletionFunc) {
	q.cmd.Flags().StringVar(value, name, "", usage)
	cobra.CheckErr(q.cmd.RegisterFlagCompletionFunc(name, complete))
}
