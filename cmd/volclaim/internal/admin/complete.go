package admin

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/volclaim/volclaim/cmd/volclaim/internal/output"
	"github.com/volclaim/volclaim/cmd/volclaim/internal/target"
	"github.com/volclaim/volclaim/query"
	"github.com/volclaim/volclaim/structs"
)

const (
	// completionTime is how long a shell is kept waiting. It is then offered what has been found.
	completionTime = 2 * time.Second
	// maxCompletions is more than anyone reads through.
	maxCompletions = 1000
)

// placeholders has the list that completes each word of a command's Use.
var placeholders = map[string]query.Subject{
	"VOLUME": query.Volumes, "SNAPSHOT": query.Snapshots, "DISK": query.Disks, "CLASS": query.Classes, "NODE": query.Nodes,
	"PLUGIN": query.Plugins, "ALLOCATION": query.Allocations, "JOB|ALLOCATION": query.Allocations,
}

// completeArguments completes each argument by its placeholder in the command's Use, such as "expand VOLUME SIZE".
func completeArguments(t *target.Flags) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
		words, placeholder := strings.Fields(cmd.Use)[1:], ""
		if len(args) < len(words) {
			placeholder = words[len(args)]
		} else if strings.HasSuffix(cmd.Use, "...]") {
			placeholder = words[len(words)-1]
		}
		return completeNames(t, strings.Trim(placeholder, "[.]"))(cmd, args, prefix)
	}
}

// completeNames offers nothing if the state can't be read, since a shell has no place for an error.
func completeNames(t *target.Flags, placeholder string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
		subject, known := placeholders[placeholder]
		if !known {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), completionTime)
		defer cancel()
		cmd.SetContext(ctx)
		request, subjects := query.Request{Limit: query.MaxLimit}, []query.Subject{subject}
		if slices.Contains([]query.Subject{query.Volumes, query.Snapshots, query.Allocations}, subject) {
			request.Filter.Namespace = structs.Namespace(cmd.Flag("namespace").Value.String()).OrDefault()
		}
		if subject == query.Volumes || subject == query.Nodes {
			request.Filter.Prefix = prefix
		}
		// Only a command that looks has a use for an allocation that isn't placed.
		if subject == query.Allocations && cmd.Flag("timeout") == nil {
			subjects = append(subjects, query.Waiters)
		}
		var names []string
		seen := make(map[string]bool)
		_ = t.StreamCopy(cmd, func(source query.Source) error {
			for _, request.Subject = range subjects {
				for page, err := range query.Pages(ctx, source, request) {
					if err != nil || len(names) == maxCompletions {
						return err
					}
					for _, name := range namesIn(page, placeholder != "ALLOCATION") {
						if strings.HasPrefix(name, prefix) && safeInShell(name) && !seen[name] && len(names) < maxCompletions {
							seen[name], names = true, append(names, name)
						}
					}
				}
			}
			return nil
		})
		return names, cobra.ShellCompDirectiveNoFileComp
	}
}

// safeInShell refuses a name that a terminal would act on, that a completion script might
// expand, or that cobra would take for a line of help.
func safeInShell(name string) bool {
	return name != "" && output.Printable(name) == name && !strings.ContainsAny(name, "$`") && !strings.HasPrefix(name, "_activeHelp_")
}

func namesIn(page *query.Result, withJobs bool) (names []string) {
	addOwner := func(o structs.Owner) {
		if names = append(names, o.String()); withJobs {
			names = append(names, o.Job)
		}
	}
	for _, v := range page.Volumes {
		names = append(names, string(v.ID))
	}
	for _, s := range page.Snapshots {
		names = append(names, string(s.ID))
	}
	for _, d := range page.Disks {
		names = append(names, string(d.ID))
	}
	for _, c := range page.Classes {
		names = append(names, string(c.ID))
	}
	for _, n := range page.Nodes {
		names = append(names, string(n.ID))
	}
	for _, p := range page.Plugins {
		names = append(names, string(p.ID))
	}
	for _, a := range page.Allocations {
		addOwner(a.Owner)
	}
	for _, w := range page.Waiters {
		addOwner(w.Owner)
	}
	return names
}
