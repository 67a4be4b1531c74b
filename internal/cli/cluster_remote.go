package cli

import (
	"github.com/hashicorp/go-hclog"
	"github.com/spf13/cobra"

	"github.com/volclaim/volclaim/transport"
)

// remote holds the flags that reach a cluster's servers.
type remote struct {
	addresses []string
	plaintext bool
}

func (r *remote) addFlags(cmd *cobra.Command) {
	cmd.Flags().StringSliceVar(&r.addresses, "address", nil, "use the cluster with a server at `HOST:PORT`")
	cmd.Flags().BoolVar(&r.plaintext, "plaintext", false, "do without TLS, on loopback only")
}

func (r *remote) given() bool { return len(r.addresses) > 0 }

func (r *remote) dial(cmd *cobra.Command) (*transport.Client, error) {
	return transport.NewClient(transport.ClientConfig{
		Addresses: r.addresses, Security: transport.Security{Plaintext: r.plaintext}, Logger: newLogger(cmd, hclog.Off),
	})
}
