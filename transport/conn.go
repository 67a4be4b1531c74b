package transport

import (
	"bufio"
	"crypto/tls"
	"crypto/x509"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// conn is a connection whose peer and protocol are known.
type conn struct {
	net.Conn
	peer     Identity
	protocol protocol
	// reader holds what was peeked at.
	reader *bufio.Reader
	// closed, if set, is called on each Close.
	closed func()
	// tls is nil in plain text.
	tls *connTLS
}

func newConn(c net.Conn) *conn { return &conn{Conn: c, reader: bufio.NewReaderSize(c, 16)} }

// connTLS is what a [connMonitor] needs to know of a connection.
type connTLS struct {
	socket net.Conn
	// id and proof are secrets that only the two ends have; see exchange.go.
	id, proof connSecret
	// shown is from the handshake, until the connection is renewed.
	shown atomic.Pointer[handshake]
	// report is the peer's last, or nil.
	report atomic.Pointer[credentialsReport]
	// ended is closed with the connection.
	ended chan struct{}
	end   func()
}

// handshake holds the certificates that both ends have shown.
type handshake struct {
	own *x509.Certificate
	// chain is the peer's, and authority the one of ours that vouched for it.
	chain     []*x509.Certificate
	authority *x509.Certificate
	at        time.Time
}

// newTLSConn takes a connection whose handshake has been made with own.
func newTLSConn(secured *tls.Conn, own *Credentials) (c *conn, err error) {
	c, negotiated := newConn(secured), secured.ConnectionState()
	if c.peer, err = identityOf(negotiated.PeerCertificates[0]); err != nil {
		return nil, err
	}
	secrets, err := negotiated.ExportKeyingMaterial("EXPERIMENTAL volclaim connection", nil, 2*len(connSecret{}))
	if err != nil {
		return nil, err
	}
	c.protocol = protocol(negotiated.NegotiatedProtocol)
	c.tls = &connTLS{socket: secured.NetConn(), id: connSecret(secrets), proof: connSecret(secrets[len(secrets)/2:]), ended: make(chan struct{})}
	c.tls.end = sync.OnceFunc(func() { close(c.tls.ended) })
	verified := negotiated.VerifiedChains[0]
	c.tls.shown.Store(&handshake{own.chain[0], negotiated.PeerCertificates, verified[len(verified)-1], time.Now()})
	return c, nil
}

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
	if c.tls != nil {
		c.tls.end()
	}
	return c.Conn.Close()
}
