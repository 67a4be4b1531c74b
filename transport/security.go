package transport

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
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

// conn is a connection whose peer and protocol are known.
type conn struct {
	net.Conn
	peer     Identity
	protocol protocol
	// reader holds what was peeked at.
	reader *bufio.Reader
	// closed, if set, is called on each Close.
	closed func()
}

func newConn(c net.Conn) *conn { return &conn{Conn: c, reader: bufio.NewReaderSize(c, 16)} }

func (c *conn) Read(p []byte) (int, error) { return c.reader.Read(p) }

// peerAddress takes the connection, which knows who the peer is, through gRPC to the handlers.
type peerAddress struct {
	net.Addr
	conn *conn
}

func (c *conn) RemoteAddr() net.Addr { return peerAddress{c.Conn.RemoteAddr(), c} }

func (c *conn) Close() error {
	if c.closed != nil {
		c.closed()
	}
	return c.Conn.Close()
}

// accept learns who is at the other end of raw, and what they want to speak.
func (s Security) accept(raw net.Conn) (*conn, error) {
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
	secured := tls.Server(raw, s.Credentials.serverConfig())
	err := secured.Handshake()
	if err != nil {
		return nil, err
	}
	c, negotiated := newConn(secured), secured.ConnectionState()
	c.protocol = protocol(negotiated.NegotiatedProtocol)
	c.peer, err = identityOf(negotiated.PeerCertificates[0])
	return c, err
}

// dial fails with ErrDenied if either end refuses the other's certificate.
func (s Security) dial(ctx context.Context, address string, p protocol) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	raw, err := (&net.Dialer{Control: s.checkSocket}).DialContext(ctx, "tcp", address)
	if err != nil || s.Plaintext {
		return raw, err
	}
	stop := context.AfterFunc(ctx, func() { _ = raw.Close() })
	secured := tls.Client(raw, s.Credentials.clientConfig(p))
	c := newConn(secured)
	if err = secured.Handshake(); err == nil && p == protocolRPC {
		// In TLS 1.3 the server's verdict on our certificate comes with its first
		// data, which an HTTP/2 server sends unasked.
		_, err = c.reader.Peek(1)
	}
	if !stop() {
		return nil, context.Cause(ctx)
	}
	if err != nil {
		_ = raw.Close()
		return nil, handshakeError(err)
	}
	return c, nil
}

func handshakeError(err error) error {
	if alert, ok := errors.AsType[*net.OpError](err); ok && alert.Op == "remote error" {
		return structs.Errorf(structs.ErrDenied, "the server refused our certificate: %v", alert.Err)
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return structs.Errorf(structs.ErrDenied, "the server's certificate isn't trusted: %v", err)
	}
	return err
}
