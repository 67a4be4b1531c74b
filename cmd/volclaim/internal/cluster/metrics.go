package cluster

import (
	"fmt"
	"net"
	"time"

	"github.com/hashicorp/go-metrics"
	"github.com/spf13/cobra"
)

// metricsFlags holds the flag that says where metrics go. There is no endpoint to
// scrape, so that a server has one port and an agent none.
type metricsFlags struct{ statsd string }

func (t *metricsFlags) AddFlags(cmd *cobra.Command) {
	cmd.Flags().StringVar(&t.statsd, "statsd", "", "send metrics to `HOST:PORT`; SIGUSR1 always prints those of the last minute")
}

func (t *metricsFlags) start(cmd *cobra.Command) (_ metrics.MetricSink, stop func(), err error) {
	recent := metrics.NewInmemSink(10*time.Second, time.Minute)
	sinks := metrics.FanoutSink{recent}
	if t.statsd != "" {
		if _, _, err := net.SplitHostPort(t.statsd); err != nil {
			return nil, nil, fmt.Errorf("--statsd: %w", err)
		}
		statsd, err := metrics.NewStatsdSink(t.statsd)
		if err != nil {
			return nil, nil, fmt.Errorf("--statsd: %w", err)
		}
		sinks = append(sinks, statsd)
	}
	printer := metrics.NewInmemSignal(recent, metrics.DefaultSignal, cmd.ErrOrStderr())
	return sinks, func() { printer.Stop(); sinks.Shutdown() }, nil
}
