package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/spf13/cobra"

	"github.com/volclaim/volclaim"
	"github.com/volclaim/volclaim/cmd/volclaim/internal/local"
	"github.com/volclaim/volclaim/cmd/volclaim/internal/output"
	"github.com/volclaim/volclaim/cmd/volclaim/internal/subcommand"
	"github.com/volclaim/volclaim/cmd/volclaim/internal/target"
	"github.com/volclaim/volclaim/raftfsm"
	"github.com/volclaim/volclaim/structs"
)

// flags holds the flags that say which server a data directory belongs to.
type serverFlags struct {
	dataDir, id, listen, advertise string
	security                       target.SecurityFlags
}

func (s *serverFlags) AddFlags(cmd *cobra.Command) {
	cmd.Flags().StringVar(&s.dataDir, "data-dir", "", "keep the log in this `directory`")
	cmd.Flags().StringVar(&s.id, "id", "", "the server's `name`, for the life of its directory (default: the certificate's)")
	cmd.Flags().StringVar(&s.listen, "listen", "", "serve on `HOST:PORT`")
	cmd.Flags().StringVar(&s.advertise, "advertise", "", "the `HOST:PORT` where others reach this server (default: --listen)")
	s.security.AddFlags(cmd)
	local.AddKeysFlag(cmd)
	subcommand.RequireFlags(cmd, "data-dir")
}

func (s *serverFlags) network() (*volclaim.Network, error) {
	if s.listen == "" {
		return nil, errors.New("say where the server listens, with --listen HOST:PORT")
	}
	security, err := s.security.Load()
	if err != nil {
		return nil, err
	}
	id := cmp.Or(s.id, target.CertificateName(security))
	if id == "" {
		return nil, errors.New("name the server with --id")
	}
	return &volclaim.Network{ID: raftfsm.ServerID(id), Address: s.listen, Advertise: s.advertise, Security: security}, nil
}

type serverCommand struct {
	timeouts        local.TimeoutFlag
	flags           serverFlags
	metrics         metricsFlags
	bootstrap       []string
	controllerNodes []string
	electionTimeout time.Duration
	// config takes the flags that need no conversion.
	config volclaim.Config
}

// NewServer returns `volclaim server`.
func NewServer() *cobra.Command {
	var s serverCommand
	cmd := &cobra.Command{
		Use:   "server --data-dir DIR --listen HOST:PORT",
		Short: "Run one of a cluster's servers",
		Long: "Run a server until interrupted. Give each of a new cluster's servers the same --bootstrap.\n" +
			"A new server without it waits for `volclaim members add`.",
		Example: "  volclaim server --data-dir /var/lib/volclaim --listen 10.0.0.1:7460 \\\n" +
			"    --bootstrap s1=10.0.0.1:7460,s2=10.0.0.2:7460,s3=10.0.0.3:7460 \\\n" +
			"    --tls-ca ca.pem --tls-cert server-s1.pem --tls-key server-s1.key",
		Args: cobra.NoArgs,
		RunE: s.run,
	}
	subcommand.AddFlags(cmd, &s.flags, &s.metrics, &s.timeouts)
	flags := cmd.Flags()
	flags.StringSliceVar(&s.bootstrap, "bootstrap", nil, "a new cluster's servers, this one too, as `ID=HOST:PORT`,...")
	flags.StringSliceVar(&s.controllerNodes, "controller-nodes", nil, "send controller calls, and their secrets, only to these `nodes`")
	flags.DurationVar(&s.config.Controller.FenceAfter, "fence-after", 0, "fence a node that is silent for this long, though it may still write (default: never)")
	flags.DurationVar(&s.config.Controller.CallTimeout, "call-timeout", 0, "how long a controller call may take (default 2m)")
	flags.DurationVar(&s.config.Controller.HealthInterval, "health-interval", 0, "how often to ask the plugins' controllers about health (default 1m)")
	flags.DurationVar(&s.config.Audit.Interval, "audit-interval", 0, "audit this often while leading, and show the findings in status (default: never)")
	flags.BoolVar(&s.config.Audit.Mend, "audit-mend", false, "mend what two scheduled audits in a row have found, where that is safe")
	flags.DurationVar(&s.electionTimeout, "election-timeout", 0, "how long a leader may be silent (default 1s)")
	flags.Uint32Var((*uint32)(&s.config.HoldLevel), "hold-level", 0, "keep the cluster at this `level`, so that servers can go back to an older build")
	flags.Uint64Var(&s.config.SnapshotEntries, "snapshot-entries", 0, "compact the log after this many entries (default 16384)")
	flags.DurationVar(&s.config.SnapshotInterval, "snapshot-interval", 0, "how often to look whether that is due (default 30s)")
	return cmd
}

func (s *serverCommand) run(cmd *cobra.Command, _ []string) error {
	network, err := s.flags.network()
	if err != nil {
		return err
	}
	if s.config.Controller.Timeouts, err = s.timeouts.ForServer(); err != nil {
		return err
	}
	network.ElectionTimeout = s.electionTimeout
	for _, text := range s.bootstrap {
		id, address, _ := strings.Cut(text, "=")
		if id == "" || address == "" && id != string(network.ID) {
			return fmt.Errorf("--bootstrap %q is not of the form ID=HOST:PORT", text)
		}
		network.Bootstrap = append(network.Bootstrap, raftfsm.Peer{ID: raftfsm.ServerID(id), Address: address})
	}
	for _, node := range s.controllerNodes {
		network.ControllerNodes = append(network.ControllerNodes, structs.NodeID(node))
	}
	sink, stop, err := s.metrics.start(cmd)
	if err != nil {
		return err
	}
	defer stop()

	config := s.config
	config.DataDir, config.Network, config.Metrics, config.Logger = s.flags.dataDir, network, sink, output.NewLogger(cmd, hclog.Info)
	if config.Keys, err = local.LoadKeys(cmd); err != nil {
		return err
	}
	cluster, err := volclaim.Open(cmd.Context(), config)
	if err != nil {
		return local.WithKeyRemedy(cmd, err)
	}
	defer watchKeys(cmd.Context(), local.KeyFile(cmd), cluster, config)()
	s.metrics.watch(cluster)
	config.Logger.Info("serving", "id", network.ID, "address", cluster.Address())
	select {
	case <-cmd.Context().Done():
	case <-cluster.Done():
	}
	return errors.Join(cluster.Err(), cluster.Close())
}
