package transport

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/raft"
	"go.uber.org/goleak"

	"github.com/volclaim/volclaim/structs"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var (
	aServer    = Identity{RoleServer, "s1"}
	anOperator = Identity{RoleOperator, "admin"}
	node1      = Identity{RoleNode, "n1"}
	node2      = Identity{RoleNode, "n2"}
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// trial returns the security of each of the identities above, under a new authority.
func trial(t *testing.T) map[Identity]Security {
	t.Helper()
	dir, identities := t.TempDir(), []Identity{aServer, anOperator, node1, node2}
	if err := WriteTrialCertificates(dir, identities...); err != nil {
		t.Fatal(err)
	}
	all := make(map[Identity]Security)
	for _, id := range identities {
		stem := filepath.Join(dir, string(id.Role)+"-"+id.Name)
		all[id] = Security{Credentials: must(LoadCredentials(filepath.Join(dir, "ca.pem"), stem+".pem", stem+".key"))}
	}
	return all
}

func listen(t *testing.T, security Security, limits Limits) *Listener {
	t.Helper()
	l := must(Listen(ListenConfig{Address: "127.0.0.1:0", Security: security, Limits: limits}))
	t.Cleanup(func() { _ = l.Close() })
	return l
}

// greet answers each connection of the listener with the name of its queue.
func greet(l *Listener) {
	for name, q := range map[string]*connQueue{"raft": l.raft, "node": l.nodes, "full": l.trusted} {
		go func() {
			for c, err := q.Accept(); err == nil; c, err = q.Accept() {
				go func() {
					_, _ = io.WriteString(c, name)
					_, _ = io.Copy(io.Discard, c)
					_ = c.Close()
				}()
			}
		}()
	}
}

// greeting returns the queue that a connection reached, or "refused".
func greeting(t *testing.T) func(net.Conn, error) string {
	return func(c net.Conn, err error) string {
		if err != nil {
			return "refused"
		}
		t.Cleanup(func() { _ = c.Close() })
		name := make([]byte, 4)
		if _, err := io.ReadFull(c, name); err != nil {
			return "refused"
		}
		return string(name)
	}
}

func TestOnlyTheRightCertificateReachesEachProtocol(t *testing.T) {
	ours, theirs := trial(t), trial(t)
	l := listen(t, ours[aServer], Limits{})
	greet(l)
	for _, c := range []struct {
		name     string
		who      Identity
		protocol protocol
		change   func(*tls.Config)
		want     string
	}{
		{"a server speaks raft", aServer, protocolRaft, nil, "raft"},
		{"a server makes calls", aServer, protocolRPC, nil, "full"},
		{"an operator makes calls", anOperator, protocolRPC, nil, "full"},
		{"a node makes calls", node1, protocolRPC, nil, "node"},
		{"an operator speaks raft", anOperator, protocolRaft, nil, "refused"},
		{"a node speaks raft", node1, protocolRaft, nil, "refused"},
		{"a node names no protocol", node1, protocolRPC, func(c *tls.Config) { c.NextProtos = nil }, "refused"},
		{"a server names no protocol", aServer, protocolRPC, func(c *tls.Config) { c.NextProtos = nil }, "refused"},
		{"no certificate", aServer, protocolRPC, func(c *tls.Config) { c.Certificates = nil }, "refused"},
		{"no certificate on raft", aServer, protocolRaft, func(c *tls.Config) { c.Certificates = nil }, "refused"},
		{"another authority", aServer, protocolRPC, func(c *tls.Config) {
			c.Certificates = []tls.Certificate{theirs[aServer].Credentials.certificate}
		}, "refused"},
		{"TLS 1.2", aServer, protocolRPC, func(c *tls.Config) { c.MinVersion, c.MaxVersion = tls.VersionTLS12, tls.VersionTLS12 }, "refused"},
	} {
		config := ours[c.who].Credentials.clientConfig(c.protocol)
		if c.change != nil {
			c.change(config)
		}
		if got := greeting(t)(tls.Dial("tcp", l.Address(), config)); got != c.want {
			t.Errorf("%s: %s, want %s", c.name, got, c.want)
		}
	}
}

func TestClientTalksOnlyToTheServerRole(t *testing.T) {
	authority := must(issue(&x509.Certificate{IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign}, nil))
	sign := func(template *x509.Certificate) *Credentials {
		pair := must(issue(template, authority))
		return must(ParseCredentials(authority.certificatePEM, pair.certificatePEM, pair.keyPEM))
	}
	// A careless authority has given a node all else that a server's certificate has.
	template := templateFor(aServer)
	template.URIs = []*url.URL{node1.uri()}
	socket := must(tls.Listen("tcp", "127.0.0.1:0", sign(template).serverConfig()))
	defer socket.Close()
	go func() {
		if c, err := socket.Accept(); err == nil {
			_, _ = c.Write([]byte("hello"))
			_ = c.Close()
		}
	}()
	_, err := Security{Credentials: sign(templateFor(anOperator))}.dial(t.Context(), socket.Addr().String(), protocolRPC)
	if !errors.Is(err, structs.ErrDenied) || !strings.Contains(err.Error(), `node "n1", not a server`) {
		t.Fatalf("dialling a node gave %v", err)
	}
}

func TestUnusableCertificateIsRefusedWhenLoaded(t *testing.T) {
	newAuthority := func() *keyPair {
		return must(issue(&x509.Certificate{IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign}, nil))
	}
	authority := newAuthority()
	for want, change := range map[string]func(*x509.Certificate) *keyPair{
		"has 0 names":       func(c *x509.Certificate) *keyPair { c.URIs = nil; return authority },
		"has 2 names":       func(c *x509.Certificate) *keyPair { c.URIs = append(c.URIs, node1.uri()); return authority },
		`the role "root"`:   func(c *x509.Certificate) *keyPair { c.URIs[0].Host = "root"; return authority },
		serverName:          func(c *x509.Certificate) *keyPair { c.DNSNames = nil; return authority },
		"unknown authority": func(*x509.Certificate) *keyPair { return newAuthority() },
	} {
		template := templateFor(aServer)
		pair := must(issue(template, change(template)))
		_, err := ParseCredentials(authority.certificatePEM, pair.certificatePEM, pair.keyPEM)
		if !errors.Is(err, structs.ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func TestPlaintextStaysOnLoopback(t *testing.T) {
	plain := Security{Plaintext: true}
	for _, address := range []string{":0", "0.0.0.0:0"} {
		if _, err := Listen(ListenConfig{Address: address, Advertise: "127.0.0.1:1", Security: plain}); !errors.Is(err, structs.ErrDenied) {
			t.Errorf("listening on %s: %v", address, err)
		}
	}
	for address, allowed := range map[string]bool{"127.0.0.9:1": true, "[::1]:1": true, "192.0.2.1:1": false, "[2001:db8::1]:1": false} {
		if err := plain.checkSocket("tcp", address, nil); (err == nil) != allowed {
			t.Errorf("%s: %v", address, err)
		}
	}

	l := listen(t, plain, Limits{})
	greet(l)
	// The unspecified address would reach our own listener, but isn't loopback.
	_, port, _ := net.SplitHostPort(l.Address())
	if _, err := plain.dial(t.Context(), "0.0.0.0:"+port, protocolRPC); !errors.Is(err, structs.ErrDenied) {
		t.Errorf("dialling off loopback: %v", err)
	}
	for first, want := range map[string]string{"PRI": "full", "\x00": "raft"} {
		c := must(l.Raft().Dial(raft.ServerAddress(l.Address()), time.Minute))
		must(io.WriteString(c, first))
		if got := greeting(t)(c, nil); got != want {
			t.Errorf("%q reached %s, want %s", first, got, want)
		}
	}
}

func TestListenerNeedsExplicitSecurityAndTheServerRole(t *testing.T) {
	ours := trial(t)
	for name, security := range map[string]Security{
		"none": {}, "both": {Credentials: ours[aServer].Credentials, Plaintext: true}, "a node's": ours[node1],
	} {
		if _, err := Listen(ListenConfig{Address: "127.0.0.1:0", Security: security}); !errors.Is(err, structs.ErrInvalid) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestConnectionsAreLimitedAndServersStillGetIn(t *testing.T) {
	ours := trial(t)
	l := listen(t, ours[aServer], Limits{Connections: 3, ConnectionsPerIdentity: 2})
	greet(l)
	dial := func(who Identity) (net.Conn, error) { return ours[who].dial(t.Context(), l.Address(), protocolRPC) }
	first := must(dial(node1))
	for i, step := range []struct {
		who  Identity
		want string
	}{{node1, "node"}, {node1, "refused"}, {node2, "node"}, {anOperator, "refused"}, {aServer, "full"}} {
		if got := greeting(t)(dial(step.who)); got != step.want {
			t.Fatalf("step %d, %s: %s, want %s", i, step.who, got, step.want)
		}
	}
	_ = first.Close()
	for deadline := time.Now().Add(time.Minute); greeting(t)(dial(anOperator)) != "full"; {
		if time.Now().After(deadline) {
			t.Fatal("a closed connection still counts")
		}
	}
}

func TestTrialCertificatesArePrivateAndOverwriteNothing(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "certs")
	odd := Identity{RoleNode, "rack 1?é#%2F"}
	if err := WriteTrialCertificates(dir, odd); err != nil {
		t.Fatal(err)
	}
	if err := WriteTrialCertificates(dir, node1, node2); !errors.Is(err, structs.ErrConflict) {
		t.Errorf("writing again: %v", err)
	}
	if err := WriteTrialCertificates(t.TempDir(), Identity{RoleNode, "x/../../y"}); !errors.Is(err, structs.ErrInvalid) {
		t.Errorf("a name with a slash: %v", err)
	}
	entries := must(os.ReadDir(dir))
	if len(entries) != 3 {
		t.Errorf("the directory holds %v", entries)
	}
	for _, entry := range entries {
		if mode := must(entry.Info()).Mode(); mode != 0o600 && runtime.GOOS != "windows" {
			t.Errorf("%s has mode %v", entry.Name(), mode)
		}
	}
	stem := filepath.Join(dir, "node-"+odd.Name)
	credentials := must(LoadCredentials(filepath.Join(dir, "ca.pem"), stem+".pem", stem+".key"))
	if got, want := fmt.Sprintf("%#v", credentials), "credentials of "+odd.String(); got != want {
		t.Errorf("printed as %s, want %s", got, want)
	}
}
