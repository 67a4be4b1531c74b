package cli

import (
	"cmp"
	"errors"
	"os"

	"github.com/hashicorp/go-hclog"
	"github.com/spf13/cobra"

	"github.com/volclaim/volclaim/transport"
)

// security holds the flags that protect connections.
type security struct {
	authority, certificate, key string
	plaintext                   bool
}

func (s *security) addFlags(cmd *cobra.Command) {
	cmd.Flags().StringVar(&s.authority, "tls-ca", "", "trust the authorities in this PEM `file` (default: $VOLCLAIM_TLS_CA)")
	cmd.Flags().StringVar(&s.certificate, "tls-cert", "", "present the certificate in this PEM `file` (default: $VOLCLAIM_TLS_CERT)")
	cmd.Flags().StringVar(&s.key, "tls-key", "", "the PEM `file` with the certificate's key (default: $VOLCLAIM_TLS_KEY)")
	cmd.Flags().BoolVar(&s.plaintext, "plaintext", false, "do without TLS, on loopback only")
	for _, name := range []string{"tls-ca", "tls-cert", "tls-key"} {
		cmd.MarkFlagsMutuallyExclusive("plaintext", name)
	}
}

func (s *security) load() (transport.Security, error) {
	if s.plaintext {
		return transport.Security{Plaintext: true}, nil
	}
	authority := cmp.Or(s.authority, os.Getenv("VOLCLAIM_TLS_CA"))
	certificate := cmp.Or(s.certificate, os.Getenv("VOLCLAIM_TLS_CERT"))
	key := cmp.Or(s.key, os.Getenv("VOLCLAIM_TLS_KEY"))
	if authority == "" || certificate == "" || key == "" {
		return transport.Security{}, errors.New(
			"a cluster needs --tls-ca, --tls-cert and --tls-key, or on loopback --plaintext; `volclaim certs` makes certificates for a trial")
	}
	credentials, err := transport.LoadCredentials(authority, certificate, key)
	return transport.Security{Credentials: credentials}, err
}

// nameIn returns the name in a certificate, which is the default for a server's or a node's ID.
func nameIn(s transport.Security) string {
	if s.Credentials == nil {
		return ""
	}
	return s.Credentials.Identity().Name
}

// remote holds the flags that reach a cluster's servers. The address has no default
// in the environment, which would turn a `place` that is meant as a question into a change.
type remote struct {
	addresses []string
	security  security
}

func (r *remote) addFlags(cmd *cobra.Command) {
	cmd.Flags().StringSliceVar(&r.addresses, "address", nil, "use the cluster with servers at `HOST:PORT`,...")
	r.security.addFlags(cmd)
}

func (r *remote) given() bool { return len(r.addresses) > 0 }

func (r *remote) dial(cmd *cobra.Command) (*transport.Client, error) {
	security, err := r.security.load()
	if err != nil {
		return nil, err
	}
	return transport.NewClient(transport.ClientConfig{Addresses: r.addresses, Security: security, Logger: newLogger(cmd, hclog.Off)})
}
