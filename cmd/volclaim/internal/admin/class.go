package admin

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/volclaim/volclaim/cmd/volclaim/internal/output"
	"github.com/volclaim/volclaim/cmd/volclaim/internal/subcommand"
	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
)

// NewClass returns `volclaim class`.
func NewClass() *cobra.Command {
	return subcommand.Group("class", "List and delete classes", newList("List classes of every kind", output.Classes, byPlugin), newClassDelete())
}

func newClassDelete() *cobra.Command {
	var kind string
	cmd := newChange("delete CLASS", "Drop a class of any kind", 1, func(s *state.Snapshot, _ structs.Namespace, args []string) (*operation, error) {
		return deleteClass(s, structs.ClassID(args[0]), kind)
	})
	cmd.Long = "Drop a class. Volumes and snapshots that were made from it keep its settings.\n" +
		"An attributes class stays for as long as a volume names it."
	cmd.Flags().StringVar(&kind, "kind", "", "if classes share the name, take that of this `kind`: volume, attributes, snapshot or group-snapshot")
	cobra.CheckErr(cmd.Flags().MarkHidden("namespace"))
	return conditional(cmd)
}

// deleteClass takes the class of whichever kind has the name, unless a kind is wanted.
func deleteClass(s *state.Snapshot, id structs.ClassID, wanted string) (*operation, error) {
	var op *operation
	var found []string
	known := false
	for _, kind := range output.ClassKinds() {
		name := output.ClassKindName(kind)
		if wanted != "" && wanted != name {
			continue
		}
		if known = true; s.ClassOfKind(kind, id) != nil {
			op, found = withoutStorage(&structs.DeregisterClass{Class: id, Kind: kind}), append(found, name)
		}
	}
	switch {
	case !known:
		return nil, fmt.Errorf("--kind %q is not volume, attributes, snapshot or group-snapshot", wanted)
	case len(found) == 0:
		return nil, fmt.Errorf("%s %s doesn't exist; `volclaim class list` shows those that do", strings.TrimSpace(wanted+" class"), id)
	case len(found) > 1:
		return nil, fmt.Errorf("classes of several kinds have the name %s; choose with --kind %s", id, strings.Join(found, " or --kind "))
	}
	return op, nil
}
