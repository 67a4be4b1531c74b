package transport

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"

	"github.com/volclaim/volclaim/structs"
)

// serverName is the DNS name in every server's certificate. Servers are
// interchangeable, so their certificates needn't know their addresses.
const serverName = "server.volclaim"

// Credentials are a certificate, its key, and the authorities that peers must be
// signed by. They never change, and are safe for concurrent use.
type Credentials struct {
	identity    Identity
	certificate tls.Certificate
	authorities *x509.CertPool
}

// LoadCredentials reads three PEM files. See [ParseCredentials].
func LoadCredentials(authorityFile, certificateFile, keyFile string) (*Credentials, error) {
	var blocks [3][]byte
	for i, name := range []string{authorityFile, certificateFile, keyFile} {
		var err error
		if blocks[i], err = os.ReadFile(name); err != nil {
			return nil, err
		}
	}
	credentials, err := ParseCredentials(blocks[0], blocks[1], blocks[2])
	if err != nil {
		return nil, fmt.Errorf("%s with key %s and authority %s: %w", certificateFile, keyFile, authorityFile, err)
	}
	return credentials, nil
}

// ParseCredentials takes PEM data: one or more authorities, a certificate with any
// intermediates after it, and its key. It fails if peers that trust the same
// authorities would refuse the certificate.
func ParseCredentials(authorities, certificate, key []byte) (*Credentials, error) {
	c := &Credentials{authorities: x509.NewCertPool()}
	if !c.authorities.AppendCertsFromPEM(authorities) {
		return nil, structs.Errorf(structs.ErrInvalid, "the authority holds no PEM certificate")
	}
	var err error
	if c.certificate, err = tls.X509KeyPair(certificate, key); err == nil {
		err = c.verify()
	}
	if err != nil {
		return nil, structs.Errorf(structs.ErrInvalid, "%v", err)
	}
	return c, nil
}

// Identity returns who the certificate says its holder is.
func (c *Credentials) Identity() Identity { return c.identity }

// Format writes the identity for every verb, which keeps the key out of logs.
func (c *Credentials) Format(f fmt.State, _ rune) {
	_, _ = fmt.Fprint(f, "credentials of ", c.identity)
}

func (c *Credentials) verify() error {
	chain := make([]*x509.Certificate, len(c.certificate.Certificate))
	options := x509.VerifyOptions{
		Roots: c.authorities, Intermediates: x509.NewCertPool(), KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}
	var err error
	for i, der := range c.certificate.Certificate {
		if chain[i], err = x509.ParseCertificate(der); err != nil {
			return err
		}
		options.Intermediates.AddCert(chain[i])
	}
	if c.identity, err = identityOf(chain[0]); err != nil {
		return err
	}
	if _, err = chain[0].Verify(options); err != nil || c.identity.Role != RoleServer {
		return err
	}
	options.DNSName, options.KeyUsages = serverName, []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}
	_, err = chain[0].Verify(options)
	return err
}

func (c *Credentials) serverConfig() *tls.Config {
	return &tls.Config{
		MinVersion:   tls.VersionTLS13,
		Certificates: []tls.Certificate{c.certificate},
		ClientAuth:   tls.RequireAndVerifyClientCert,
		ClientCAs:    c.authorities,
		NextProtos:   []string{string(protocolRPC), string(protocolRaft)},
		// Connections are few and long, so resuming them would gain nothing.
		SessionTicketsDisabled: true,
		VerifyConnection: func(s tls.ConnectionState) error {
			peer, err := identityOf(s.PeerCertificates[0])
			if err == nil && protocol(s.NegotiatedProtocol) != protocolRPC && peer.Role != RoleServer {
				err = structs.Errorf(structs.ErrDenied, "%s may not speak raft", peer)
			}
			return err
		},
	}
}

func (c *Credentials) clientConfig(p protocol) *tls.Config {
	return &tls.Config{
		MinVersion:   tls.VersionTLS13,
		Certificates: []tls.Certificate{c.certificate},
		RootCAs:      c.authorities,
		ServerName:   serverName,
		NextProtos:   []string{string(p)},
		VerifyConnection: func(s tls.ConnectionState) error {
			peer, err := identityOf(s.PeerCertificates[0])
			if err == nil && peer.Role != RoleServer {
				err = structs.Errorf(structs.ErrDenied, "the peer is %s, not a server", peer)
			}
			return err
		},
	}
}
