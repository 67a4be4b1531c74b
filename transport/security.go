package transport

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"syscall"
	"time"

	"github.com/volclaim/volclaim/structs"
)

// Security says how connections are protected. Exactly one field must be set, so
// that the zero value protects by refusing.
type Security struct {
	Credentials *Credentials
	// Plaintext does without TLS, and works on loopback addresses alone. Every
	// process on the machine can then do all that a server can.
	Plaintext bool
}

// protocol is what a connection carries. TLS negotiates it by this name.
type protocol string

const (
	protocolRPC  protocol = "h2"
	protocolRaft protocol = "volclaim-raft/1"
	// protocolCredentials is one question and its answer; see exchange.go.
	protocolCredentials protocol = "volclaim-credentials/1"
)

const handshakeTimeout = 5 * time.Second

func (s Security) validate() error {
	if s.Plaintext == (s.Credentials != nil) {
		return structs.Errorf(structs.ErrInvalid, "give either TLS credentials or, on loopback, allow plain text")
	}
	return nil
}

// checkSocket runs after a name is resolved and before the socket is bound or
// connected, so no name can lead plain text off the machine.
func (s Security) checkSocket(_, address string, _ syscall.RawConn) error {
	if a, err := netip.ParseAddrPort(address); s.Plaintext && (err != nil || !a.Addr().IsLoopback()) {
		return structs.Errorf(structs.ErrDenied, "plain text is allowed only on loopback, not on %s; use TLS", address)
	}
	return nil
}

// accept learns who is at the other end of raw, and what they want to speak. It refuses a
// certificate for which checkRevoked fails.
func (s Security) accept(raw net.Conn, checkRevoked func(*x509.Certificate) error) (*conn, error) {
	if s.Plaintext {
		c := newConn(raw)
		first, err := c.reader.Peek(1)
		if err != nil {
			return nil, err
		}
		// HTTP/2 opens with "PRI", and raft with a small number.
		c.peer, c.protocol = Identity{RoleServer, "plain text"}, protocolRaft
		if first[0] == 'P' {
			c.protocol = protocolRPC
		}
		return c, nil
	}
	own := s.Credentials.current()
	config := own.serverConfig()
	checkRole := config.VerifyConnection
	config.VerifyConnection = func(state tls.ConnectionState) error {
		return cmp.Or(checkRole(state), checkRevoked(state.PeerCertificates[0]))
	}
	secured := tls.Server(raw, config)
	if err := secured.Handshake(); err != nil {
		if refused, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
			err = cmp.Or(own.checkDates(refused.UnverifiedCertificates), err)
		} else if alertIn(err) != nil {
			err = fmt.Errorf("the peer refused our certificate: %w", cmp.Or(own.checkDates(own.chain), err))
		}
		return nil, err
	}
	return newTLSConn(secured, own)
}

// dial fails with ErrDenied if either end refuses the other's certificate.
func (s Security) dial(ctx context.Context, address string, p protocol) (*conn, error) {
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	raw, err := (&net.Dialer{Control: s.checkSocket}).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	} else if s.Plaintext {
		return newConn(raw), nil
	}
	stop := context.AfterFunc(ctx, func() { _ = raw.Close() })
	own := s.Credentials.current()
	secured := tls.Client(raw, own.clientConfig(p))
	var c *conn
	if err = secured.Handshake(); err == nil {
		c, err = newTLSConn(secured, own)
	}
	if err == nil && p == protocolRPC {
		// In TLS 1.3 the server's verdict on our certificate comes with its first
		// data, which an HTTP/2 server sends unasked.
		_, err = c.reader.Peek(1)
	}
	if !stop() {
		return nil, context.Cause(ctx)
	}
	if err != nil {
		_ = raw.Close()
		return nil, own.handshakeError(err)
	}
	return c, nil
}

// alertIn returns the alert with which the peer has ended a handshake, or nil.
func alertIn(err error) error {
	if alert, ok := errors.AsType[*net.OpError](err); ok && alert.Op == "remote error" {
		return alert.Err
	}
	return nil
}

// alertBadCertificate is what a server sends for a certificate that it trusts, and refuses all the same.
const alertBadCertificate tls.AlertError = 42

// handshakeError says in plain words why either end has refused the other's certificate.
func (c *Credentials) handshakeError(err error) error {
	if cause := alertIn(err); cause != nil {
		if cause.Error() == alertBadCertificate.Error() { // Package tls doesn't export the type of an alert that it receives.
			cause = fmt.Errorf("%w; it may have been revoked", cause)
		}
		return structs.Errorf(structs.ErrDenied, "the server refused our certificate: %v", cmp.Or(c.checkDates(c.chain), cause))
	}
	if refused, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return structs.Errorf(structs.ErrDenied, "the server's certificate isn't trusted: %v", cmp.Or(c.checkDates(refused.UnverifiedCertificates), err))
	}
	return err
}
