package admin

import (
	"fmt"
	"iter"

	"github.com/spf13/cobra"

	"github.com/volclaim/volclaim/query"
)

type eventsCommand struct {
	*queryCommand
	last        int
	all, follow bool
}

// NewEvents returns `volclaim events`.
func NewEvents() *cobra.Command {
	e := &eventsCommand{queryCommand: newQueryCommand("events", "List the last events, or follow them", 0, byNamespace, byVolume, byNode, byAllocation)}
	e.cmd.RunE = e.run
	e.cmd.Flags().IntVar(&e.last, "last", 20, "begin with this `number` of the last events that match")
	e.cmd.Flags().BoolVar(&e.all, "all", false, "begin with the oldest event that the state has kept")
	e.cmd.Flags().BoolVarP(&e.follow, "follow", "f", false, "with --address, go on with each new event until interrupted; --json then prints an object a line")
	e.cmd.MarkFlagsMutuallyExclusive("last", "all")
	e.cmd.MarkFlagsMutuallyExclusive("follow", "data-dir")
	return e.cmd
}

func (e *eventsCommand) run(cmd *cobra.Command, _ []string) error {
	if e.last < 0 || e.last > query.MaxLimit {
		return fmt.Errorf("--last must be from 0 to %d; --all lists more", query.MaxLimit)
	}
	err := e.target.Stream(cmd, func(source query.Source) (err error) {
		if e.filter, err = resolveFilter(cmd.Context(), source, e.filter); err != nil {
			return err
		}
		if e.follow {
			return e.format.FollowEvents(cmd, e.pages(source))
		}
		return e.format.PrintEvents(cmd, e.pages(source))
	})
	if e.follow && cmd.Context().Err() != nil {
		return nil // An interrupt is how following ends.
	}
	return err
}

// pages yields the events to begin with, and with --follow each that comes after them.
func (e *eventsCommand) pages(source query.Source) iter.Seq2[*query.Result, error] {
	ctx, request := e.cmd.Context(), query.Request{Subject: query.Events, Filter: e.filter, Limit: query.MaxLimit}
	read := query.Pages
	if e.follow {
		read = query.Watch
	}
	if e.all {
		return read(ctx, source, request)
	}
	return func(yield func(*query.Result, error) bool) {
		// A limit of 0 would mean the default.
		latest, err := source.Query(ctx, query.Request{Subject: query.Events, Filter: e.filter, Limit: max(e.last, 1), Latest: true})
		if err == nil && e.last == 0 {
			latest.Events = nil
		}
		if yield(latest, err) && err == nil && e.follow {
			request.After = latest.Next
			read(ctx, source, request)(yield)
		}
	}
}
