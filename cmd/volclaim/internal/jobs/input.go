package jobs

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/volclaim/volclaim/cmd/volclaim/internal/output"
	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
	"github.com/volclaim/volclaim/structs/spec"
)

const maxNodes = 1_000_000

// inputFlags holds the flags that say how users' files are read.
type inputFlags struct {
	vars            []string
	recursive       bool
	nodes           int
	nodesGiven      bool
	overrideDenials bool
}

func (in *inputFlags) AddFlags(cmd *cobra.Command) {
	cmd.Flags().StringArrayVar(&in.vars, "var", nil, "give a Nomad job's variable a value, as `NAME=VALUE`")
	cmd.Flags().BoolVarP(&in.recursive, "recursive", "R", false, "read the folders inside a directory too")
	cmd.Flags().IntVar(&in.nodes, "nodes", 3, "make `N` nodes that run every plugin, unless a nodes file is given")
	cmd.Flags().BoolVar(&in.overrideDenials, "override-denials", false, "only warn if a plugin denies the capabilities of one of the files' volumes")
}

func needFiles(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return fmt.Errorf("name at least one file, directory or - for standard input; see `%s --help`", cmd.CommandPath())
	}
	return nil
}

// read reads the files, and prints their warnings.
func (in *inputFlags) read(cmd *cobra.Command, paths []string, target *lazyState) (*spec.Bundle, error) {
	in.nodesGiven = cmd.Flags().Changed("nodes")
	if in.nodes < 1 || in.nodes > maxNodes {
		return nil, fmt.Errorf("--nodes is %d, and must be from 1 to %d", in.nodes, maxNodes)
	}
	options := spec.Options{Vars: make(map[string]string), Stdin: cmd.InOrStdin(), Recursive: in.recursive, State: target}
	for i, text := range in.vars {
		name, value, ok := strings.Cut(text, "=")
		if !ok || name == "" {
			// The text may be a secret that has lost its name.
			return nil, fmt.Errorf("--var number %d is not of the form NAME=VALUE", i+1)
		}
		options.Vars[name] = value
	}
	files, err := spec.Read(paths, options)
	if err = cmp.Or(target.err, err); err != nil {
		return nil, err
	}
	if in.overrideDenials {
		for i := range files.Volumes {
			files.Volumes[i].OverrideDenial = true
		}
	}
	warnOfEach(cmd, files.Warnings)
	if len(files.Nodes) > 0 && in.nodesGiven {
		output.Warnf(cmd, "the nodes file replaces --nodes")
	}
	if len(files.CSINodes) > 0 {
		useCSINodes(cmd, files)
	}
	return files, nil
}

// useCSINodes lets CSINode objects stand for a nodes file, unless something else gives the
// nodes. They often come in a dump of a whole cluster, so that is no error.
func useCSINodes(cmd *cobra.Command, files *spec.Bundle) {
	for _, flag := range []string{"address", "plugin", "nodes"} {
		if cmd.Flags().Changed(flag) {
			output.Warnf(cmd, "each CSINode is skipped: --%s gives the nodes, and so their attach limits", flag)
			return
		}
	}
	if len(files.Nodes) > 0 {
		output.Warnf(cmd, "each CSINode is skipped: the nodes file gives the nodes")
		return
	}
	files.Nodes = files.CSINodes
}

func warnOfEach[T fmt.Stringer](cmd *cobra.Command, warnings []T) {
	const shown = 100
	for _, w := range warnings[:min(len(warnings), shown)] {
		output.Warnf(cmd, "%s", w)
	}
	if len(warnings) > shown {
		output.Warnf(cmd, "… and %d more", len(warnings)-shown)
	}
}

// stillMissing returns what the files name, and neither they nor the state hold.
func stillMissing(files *spec.Bundle, s *state.Snapshot) []spec.Missing {
	return slices.DeleteFunc(slices.Concat(files.Missing, secretsOfClaims(files, s)), func(m spec.Missing) bool {
		return m.Volume != structs.VolumeKey{} && s.Volume(m.Volume) != nil ||
			m.Snapshot != structs.SnapshotKey{} && s.VolumeSnapshot(m.Snapshot) != nil
	})
}
