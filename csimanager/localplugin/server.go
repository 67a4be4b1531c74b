package localplugin

import "google.golang.org/grpc"

// A Server is a running plugin. Its methods are safe for concurrent use.
type Server struct {
	socket string
	grpc   *grpc.Server
	done   chan struct{}
}

// Listen serves the plugin on a Unix socket until [Server.Close]. The endpoint is unix:///path, unix:/path or a
// bare path. A socket that a dead process left there is replaced; one that still answers is an error.
//
// On systems other than Linux the error is [errors.ErrUnsupported].
func Listen(endpoint string, cfg Config) (*Server, error) { return listen(endpoint, cfg) }

// Endpoint returns the server's address in the form unix:///path.
func (s *Server) Endpoint() string { return "unix://" + s.socket }

// Close cancels the calls in flight, waits for them and removes the socket. Volumes stay mounted, and a later
// server with the same Root and NodeID takes them over.
func (s *Server) Close() error {
	s.grpc.Stop()
	<-s.done
	return nil
}
