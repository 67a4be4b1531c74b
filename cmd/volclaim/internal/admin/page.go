package admin

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/volclaim/volclaim/cmd/volclaim/internal/output"
	"github.com/volclaim/volclaim/cmd/volclaim/internal/target"
	"github.com/volclaim/volclaim/query"
	"github.com/volclaim/volclaim/structs"
)

// printPage is one of the methods of [output.Format] that print a page.
type printPage func(f output.Format, cmd *cobra.Command, answer *query.Result, advice []output.Advice, limit int) error

// newPage returns a command that shows all about one thing. Its argument goes where name says.
func newPage(subject query.Subject, short string, show printPage, name func(*query.Filter, string), filters ...filterFlag) *cobra.Command {
	q := newQueryCommand("status "+strings.ToUpper(string(subject)), short, 1, filters...)
	limit := q.cmd.Flags().Int("limit", 20, "show at most this `number` of rows in each table")
	q.cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *limit < 1 || *limit > query.MaxLimit {
			return fmt.Errorf("--limit must be from 1 to %d", query.MaxLimit)
		}
		name(&q.filter, args[0])
		answer, advice, err := q.ask(subject, *limit)
		if errors.Is(err, structs.ErrNotFound) {
			return fmt.Errorf("%w; `volclaim %s list` shows those that exist", err, subject)
		} else if err != nil {
			return err
		}
		return show(q.format, cmd, answer, advice, *limit)
	}
	return q.cmd
}

func newVolumeStatus() *cobra.Command {
	return newPage(query.OneVolume, "Show a volume's claims, attachments, health and events, and what to do next", output.Format.PrintVolume,
		func(f *query.Filter, name string) { f.Volume = structs.VolumeID(name) }, inNamespace(string(structs.DefaultNamespace)))
}

func newNodeStatus() *cobra.Command {
	return newPage(query.OneNode, "Show a node's plugins, allocations and events, and what to do next", output.Format.PrintNode,
		func(f *query.Filter, name string) { f.Node = structs.NodeID(name) })
}

func newPluginStatus() *cobra.Command {
	return newPage(query.OnePlugin, "Show a plugin's instances and failed calls, and what to do next", output.Format.PrintPlugin,
		func(f *query.Filter, name string) { f.Plugin = structs.PluginID(name) })
}

// inNamespace is byNamespace for a command that is about one thing.
func inNamespace(usual string) filterFlag {
	return func(q *queryCommand) {
		q.cmd.Flags().StringVarP((*string)(&q.filter.Namespace), "namespace", "n", "", "look in this `namespace` (default: "+usual+")")
	}
}

// NewWhy returns `volclaim why`.
func NewWhy() *cobra.Command {
	q := newQueryCommand("why ALLOCATION", "Say why an allocation is held up, and what to do about it", 1, inNamespace("the default one, or else any"))
	q.cmd.Long = "Follow what holds an allocation up to its root, and end in one remedy. Give the allocation's name or ID,\n" +
		"or a job for the first of its allocations that is held up. The exit status is 2 if one is."
	q.cmd.Example = "  volclaim why --address $SERVERS 'db.main[1]'"
	q.cmd.RunE = func(cmd *cobra.Command, args []string) error {
		q.filter.Allocation = args[0]
		answer, advice, err := q.ask(query.Why, 0)
		if errors.Is(err, structs.ErrNotFound) {
			return fmt.Errorf("%w; only a running leader remembers refusals, and `volclaim place` gives them again", err)
		} else if err != nil {
			return err
		}
		if err := q.format.PrintWhy(cmd, answer, advice[0]); err != nil || answer.Why.Remedy.Action == query.ActionNone {
			return err
		}
		return output.ErrBlocked
	}
	return q.cmd
}

// ask gets the answer about one thing, and the commands for its remedies.
func (q *queryCommand) ask(subject query.Subject, limit int) (answer *query.Result, advice []output.Advice, err error) {
	ctx := q.cmd.Context()
	advice, err = target.Use(q.cmd, &q.target, func(b target.Backend) (_ []output.Advice, err error) {
		if answer, err = queryByName(ctx, b, query.Request{Subject: subject, Filter: q.filter, Limit: limit}); err != nil {
			return nil, err
		}
		return adviceOf(ctx, b, answer)
	})
	return answer, advice, err
}

// queryByName tries each meaning of a name, and fails as the name taken whole does.
func queryByName(ctx context.Context, source query.Source, request query.Request) (*query.Result, error) {
	whole := request.Filter
	filters := []query.Filter{whole}
	if request.Subject == query.Why && whole.Namespace == "" {
		// In a table, a name without a namespace is in the default one.
		filters = []query.Filter{{Namespace: structs.DefaultNamespace, Allocation: whole.Allocation}, whole}
	}
	if split, ok := splitNamespace(whole); ok {
		filters = append(filters, split)
	}
	var notFound error
	for _, request.Filter = range filters {
		answer, err := source.Query(ctx, request)
		if !errors.Is(err, structs.ErrNotFound) {
			return answer, err
		} else if request.Filter == whole {
			notFound = err
		}
	}
	return nil, notFound
}

func adviceOf(ctx context.Context, source query.Source, answer *query.Result) (advice []output.Advice, err error) {
	var explanations []query.Explanation
	switch {
	case answer.Why != nil:
		explanations = []query.Explanation{*answer.Why}
	case answer.Volume != nil:
		explanations = answer.Volume.Advice
	case answer.Node != nil:
		explanations = answer.Node.Advice
	case answer.Plugin != nil:
		explanations = answer.Plugin.Advice
	}
	for _, e := range explanations {
		stopByID := false
		if e.Remedy.Action == query.ActionStop && e.Remedy.Owner != nil {
			if stopByID, err = sharesName(ctx, source, e.Remedy.Owner); err != nil {
				return nil, err
			}
		}
		advice = append(advice, output.NewAdvice(e, stopByID))
	}
	return advice, nil
}
