//go:build linux

package localplugin

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc"
)

func listen(endpoint string, cfg Config) (*Server, error) {
	socket, err := socketPath(endpoint)
	if err != nil {
		return nil, err
	}
	p, err := newPlugin(cfg)
	if err != nil {
		return nil, err
	}
	// The socket comes first, so that a second server on it changes nothing in the root.
	listener, err := claimSocket(socket)
	if err != nil {
		return nil, err
	}
	if err := p.register(); err != nil {
		listener.Close()
		return nil, fmt.Errorf("open the local plugin's root: %w", err)
	}

	s := &Server{
		socket: socket,
		grpc:   grpc.NewServer(grpc.UnaryInterceptor(p.intercept), grpc.WaitForHandlers(true)),
		done:   make(chan struct{}),
	}
	csi.RegisterIdentityServer(s.grpc, p)
	csi.RegisterNodeServer(s.grpc, p)
	if p.offers(Controller) {
		csi.RegisterControllerServer(s.grpc, p)
	}
	if p.offers(GroupSnapshots) {
		csi.RegisterGroupControllerServer(s.grpc, p)
	}
	go func() {
		defer close(s.done)
		if err := s.grpc.Serve(listener); err != nil && !errors.Is(err, grpc.ErrServerStopped) {
			p.Logger.Error("the local plugin stopped serving", "socket", socket, "error", err)
		}
	}()
	return s, nil
}

func socketPath(endpoint string) (string, error) {
	path, hasScheme := strings.CutPrefix(endpoint, "unix:")
	if hasScheme {
		path = strings.TrimPrefix(path, "//")
	}
	if path == "" || strings.Contains(path, "://") {
		return "", fmt.Errorf("endpoint %q is not a Unix socket: write unix:///path/to/csi.sock", endpoint)
	}
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	if limit := len(unix.RawSockaddrUnix{}.Path) - 1; len(path) > limit {
		return "", fmt.Errorf("socket path %q has %d bytes, and the limit is %d", path, len(path), limit)
	}
	return path, nil
}

func claimSocket(path string) (net.Listener, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return nil, err
	}
	// Two servers that start together would each take the other's new socket for the stale one.
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	if unix.Flock(int(dir.Fd()), unix.LOCK_EX) == nil {
		defer func() { _ = unix.Flock(int(dir.Fd()), unix.LOCK_UN) }()
	}

	if err := removeStaleSocket(path); err != nil {
		return nil, err
	}
	listener, err := net.Listen("unix", path)
	if err != nil {
		return nil, err
	}
	// Whoever can connect can mount over any path.
	if err := os.Chmod(path, 0o600); err != nil {
		listener.Close()
		return nil, err
	}
	return listener, nil
}

func removeStaleSocket(path string) error {
	info, err := os.Lstat(path)
	if err != nil {
		return ignoreMissing(err)
	}
	if info.Mode().Type() != fs.ModeSocket {
		return fmt.Errorf("%q exists and is not a socket", path)
	}
	conn, err := net.Dial("unix", path)
	if err == nil {
		conn.Close()
		return fmt.Errorf("another server is listening on %q: %w", path, unix.EADDRINUSE)
	}
	if !errors.Is(err, unix.ECONNREFUSED) {
		return err
	}
	return os.Remove(path)
}
