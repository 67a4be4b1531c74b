package transport

import (
	"context"
	"crypto/x509"
	"errors"
	"maps"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/go-metrics"

	"github.com/volclaim/volclaim/internal/retry"
	"github.com/volclaim/volclaim/structs"
)

const (
	gaugeInterval = 10 * time.Second
	// A warning that still holds is logged again after this long.
	warningInterval = time.Hour
)

// connMonitor holds the open connections of a listener or a client to the credentials and
// revocations of the moment, since TLS looks at certificates only in the handshake. It also
// reloads the credentials, and warns of their expiry. In plain text it does nothing.
//
// A connection ends when its peer is revoked, or has lost its authority. It doesn't end when
// a certificate expires: that would silence all nodes of one batch at the same instant, and a
// timed fence would take the disks from machines that still write.
type connMonitor struct {
	security    Security
	revocations *revocationList
	logger      hclog.Logger

	ctx     context.Context
	stop    context.CancelFunc
	running sync.WaitGroup

	mu sync.Mutex
	// accepted has the connections that peers have dialled, by their IDs.
	accepted map[connSecret]*conn
	// dialled has, for each of the others, a channel that has its goroutine look at it again.
	dialled map[*conn]chan struct{}
}

// startConnMonitor takes a sink that may be nil.
func startConnMonitor(security Security, revocations *revocationList, logger hclog.Logger, sink metrics.MetricSink) *connMonitor {
	m := &connMonitor{
		security: security, revocations: revocations, logger: logger,
		accepted: make(map[connSecret]*conn), dialled: make(map[*conn]chan struct{}),
	}
	m.ctx, m.stop = context.WithCancel(context.Background())
	if credentials := security.Credentials; credentials != nil {
		last := credentials.lastLoad()
		m.running.Go(func() { m.followCredentials(last, sink) })
		if r := credentials.reloader; r != nil {
			m.running.Go(func() {
				for retry.Sleep(m.ctx, r.interval) {
					_ = r.reload(m.ctx, r.interval) // followCredentials logs a failure.
				}
			})
		}
	}
	return m
}

// close leaves the connections open.
func (m *connMonitor) close() {
	m.mu.Lock()
	m.stop() // Under the lock, so that no goroutine starts after it.
	m.mu.Unlock()
	m.running.Wait()
}

// followCredentials acts on each reload, and keeps the warnings and gauges up to date.
func (m *connMonitor) followCredentials(last *loadResult, sink metrics.MetricSink) {
	credentials, logged := m.security.Credentials, make(map[string]time.Time)
	for m.ctx.Err() == nil {
		own, report, now := last.credentials, credentials.report(), time.Now()
		maps.DeleteFunc(logged, func(_ string, at time.Time) bool { return now.Sub(at) > warningInterval })
		for _, warning := range []string{
			certificateWarning(own.identity, own.chain[0], now), report.authorityWarning(own.identity, now), report.reloadWarning(own.identity),
		} {
			if warning != "" && logged[warning].IsZero() {
				m.logger.Warn(warning)
				logged[warning] = now
			}
		}
		if sink != nil {
			for label, certificate := range map[string]*x509.Certificate{"own": own.chain[0], "authority": own.firstAuthorityToExpire()} {
				sink.SetGaugeWithLabels([]string{"volclaim", "certificate", "expires_in_seconds"},
					float32(certificate.NotAfter.Sub(now).Seconds()), []metrics.Label{{Name: "certificate", Value: label}})
			}
		}
		select {
		case <-last.replaced:
			if last = credentials.lastLoad(); last.failure == "" {
				m.logger.Info("reloaded the credentials", "serial", serialOf(last.credentials.chain[0]),
					"expires", formatTime(last.credentials.chain[0].NotAfter), "authorities", len(last.credentials.trusted))
				clear(logged)
			}
			if last.credentials != own {
				m.review()
			}
		case <-time.After(gaugeInterval):
		case <-m.ctx.Done():
		}
	}
}

func (m *connMonitor) dial(ctx context.Context, address string, p protocol) (net.Conn, error) {
	c, err := m.security.dial(ctx, address, p)
	if err != nil {
		return nil, err
	}
	if err := m.add(c, address); err != nil {
		_ = c.Close()
		return nil, err
	}
	return c, nil
}

// add watches a connection until it is closed. address is where it was dialled, or "" if it was accepted.
func (m *connMonitor) add(c *conn, address string) error {
	if c.tls == nil {
		return nil
	}
	m.mu.Lock()
	switch {
	case m.ctx.Err() != nil:
	case address == "":
		m.accepted[c.tls.id] = c
		uncount := c.closed
		c.closed = func() {
			uncount()
			m.mu.Lock()
			defer m.mu.Unlock()
			delete(m.accepted, c.tls.id)
		}
	default:
		again := make(chan struct{}, 1)
		m.dialled[c] = again
		m.running.Go(func() { m.keep(c, address, again) })
	}
	m.mu.Unlock()
	// A review that has begun since the handshake may have missed the connection.
	return m.check(c)
}

// check fails with ErrDenied if the peer's certificate is revoked or has lost its authority.
func (m *connMonitor) check(c *conn) error {
	shown, own := c.tls.shown.Load(), m.security.Credentials.current()
	if err := m.revocations.check(shown.chain[0]); err != nil {
		return err
	}
	if slices.ContainsFunc(own.trusted, shown.authority.Equal) {
		return nil
	}
	// The authority may have been issued again with the same key. Of the two times, the
	// first suits a certificate that has expired since, and the second a brand-new authority.
	for _, at := range []time.Time{shown.at, time.Now()} {
		if _, err := own.verifyChain(shown.chain, x509.ExtKeyUsageClientAuth, at); err == nil {
			return nil
		}
	}
	return structs.Errorf(structs.ErrDenied, "the certificate of %s is from authority %s, which is no longer trusted", c.peer, fingerprintOf(shown.authority))
}

// review is called after each change of the credentials or the revocations. Accepted
// connections that fail the check have ended when it returns.
func (m *connMonitor) review() {
	for _, c := range m.acceptedConns() {
		if err := m.check(c); err != nil {
			m.end(c, err)
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, again := range m.dialled {
		select {
		case again <- struct{}{}:
		default:
		}
	}
}

func (m *connMonitor) acceptedConns() []*conn {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Collect(maps.Values(m.accepted))
}

func (m *connMonitor) findAccepted(id connSecret) *conn {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.accepted[id]
}

func (m *connMonitor) end(c *conn, cause error) {
	m.logger.Warn("ended a connection", "with", c.RemoteAddr(), "reason", cause)
	// Closing the socket first spares TLS the wait for a peer that has stalled.
	_, _ = c.tls.socket.Close(), c.Close()
}

// keep looks after a dialled connection. It renews that when our certificate has changed.
// We aren't told when the server's has, so it also tries that before it ends the connection.
func (m *connMonitor) keep(c *conn, address string, again <-chan struct{}) {
	defer func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		delete(m.dialled, c)
	}()
	for warned := false; ; {
		var nextTry <-chan time.Time
		if !c.tls.shown.Load().own.Equal(m.security.Credentials.current().chain[0]) || m.check(c) != nil {
			err := m.renew(c, address)
			if m.ctx.Err() != nil {
				return
			} else if cause := m.check(c); cause != nil {
				m.end(c, cause)
				return
			} else if errors.Is(err, errCantRenew) {
				m.end(c, err)
				return
			}
			failed := err != nil && !errors.Is(err, errNoExchange)
			if failed {
				nextTry = time.After(pingInterval)
			}
			if failed && !warned {
				m.logger.Warn("a connection stays on the old certificate for now", "with", address, "error", err)
			}
			warned = failed
		}
		select {
		case <-again:
		case <-nextTry:
		case <-c.tls.ended:
			return
		case <-m.ctx.Done():
			return
		}
	}
}
