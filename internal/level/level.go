// Package level says which [structs.Level] each command and field needs. It is the
// one place that knows, and all who propose ask it first: a build that lacks a
// level can't read an entry that uses it, and stops there.
//
// The rules that differ between levels are listed in state/level.go.
// docs/upgrading.md says how to add a field or a rule.
package level

import "github.com/volclaim/volclaim/structs"

// The levels, named after what they brought.
const (
	// First is the level of the first release.
	First structs.Level = 1
	// Identity gave clusters and agents their IDs.
	Identity structs.Level = 2
)

// Of returns the lowest level that has the command, and each field that it sets.
// [structs.RaiseLevel] is the way to a level, so it needs none.
func Of(command structs.Command) structs.Level {
	switch c := command.(type) {
	case *structs.Reserve:
		if c != nil {
			return OfRequests(c.Requests...)
		}
	case *structs.ReportNodes:
		for i := 0; c != nil && i < len(c.Nodes); i++ {
			if c.Nodes[i].Agent != "" || c.Nodes[i].Level != 0 {
				return Identity
			}
		}
	case *structs.BeginPublish:
		if c != nil && c.Agent != "" {
			return Identity
		}
	}
	return First
}

// OfRequests is like [Of] for requests that have yet to become a command.
func OfRequests(requests ...structs.Request) structs.Level {
	for i := range requests {
		if requests[i].NodeLevel != 0 {
			return Identity
		}
	}
	return First
}

// Require returns an ErrOutdated if a state at level have can't take what needs more.
func Require(need, have structs.Level) error {
	if need <= max(have, First) {
		return nil
	}
	return structs.Errorf(structs.ErrOutdated, "this needs level %d, and the state is at level %d until all servers have raised it",
		need, max(have, First))
}

// Stored returns a level as it is written down. Format 1 has no field for a level,
// so the first is left out.
func Stored(l structs.Level) structs.Level {
	if l == First {
		return 0
	}
	return l
}
