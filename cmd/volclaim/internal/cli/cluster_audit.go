package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/volclaim/volclaim"
	"github.com/volclaim/volclaim/csimanager"
	"github.com/volclaim/volclaim/structs"
	"github.com/volclaim/volclaim/structs/spec"
	"github.com/volclaim/volclaim/transport"
)

type auditCommand struct {
	target  target
	storage storage
	format  format
}

func newAudit() *cobra.Command {
	var a auditCommand
	cmd := &cobra.Command{
		Use:   "audit",
		Short: "Compare the state with the nodes' journals and the storage",
		Long: "List each difference, and each node or plugin that couldn't be asked. The exit status is 2 if there is one.\n" +
			"With --data-dir its nodes and controller run meanwhile, and carry on with any unfinished step.",
		Args: cobra.NoArgs,
		RunE: a.run,
	}
	a.target.addFlags(cmd)
	a.storage.addFlags(cmd)
	a.format.addFlags(cmd)
	cmd.MarkFlagsMutuallyExclusive("plugin", "address")
	return cmd
}

func (a *auditCommand) run(cmd *cobra.Command, _ []string) error {
	b, err := a.target.open(cmd)
	if err != nil {
		return err
	}
	var findings []csimanager.Finding
	switch b := b.(type) {
	case *transport.Client:
		findings, err = b.Audit(cmd.Context())
	case *volclaim.Cluster:
		findings, err = a.auditSite(cmd, b)
	}
	if err := errors.Join(err, b.Close()); err != nil {
		return err
	}
	if a.format.json {
		err = printList(cmd, "findings", findings)
	} else {
		writeTable(cmd.OutOrStdout(), "FINDING\tMESSAGE", findings, nil, func(f []csimanager.Finding) string {
			return cells(string(f[0].Kind), f[0].Message)
		})
		_, err = fmt.Fprintln(cmd.OutOrStdout(), plural(len(findings), "finding"))
	}
	if err == nil && len(findings) > 0 {
		return errBlocked
	}
	return err
}

func (a *auditCommand) auditSite(cmd *cobra.Command, cluster *volclaim.Cluster) (_ []csimanager.Finding, err error) {
	if !a.storage.inUse(a.target.dataDir) {
		notef(cmd, "%s has touched no storage, so there is nothing to compare", a.target.dataDir)
		return nil, nil
	}
	s := cluster.Store().Snapshot()
	nodes := (&input{nodes: 1}).imaginedNodes(&spec.Bundle{}, s)
	if err := a.storage.check(a.target.dataDir, nodes, s); err != nil {
		return nil, err
	}
	site, err := a.storage.open(cmd, &local{Cluster: cluster, dir: a.target.dataDir}, siteConfig{nodes: nodes})
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, site.Close()) }()
	return csimanager.Audit(cmd.Context(), csimanager.AuditConfig{
		Store: cluster.Store(), Gates: &site.gates,
		Journal: func(_ context.Context, node structs.NodeID) ([]csimanager.JournalEntry, error) {
			if host := site.hosts[node]; host != nil {
				return host.Journal(), nil
			}
			return nil, errors.New("it doesn't run")
		},
	})
}

// printList prints a JSON object with one list, which is never null.
func printList[T any](cmd *cobra.Command, key string, list []T) error {
	encoder := json.NewEncoder(cmd.OutOrStdout())
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(map[string][]T{key: append([]T{}, list...)})
}
