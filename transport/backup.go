package transport

import (
	"bufio"
	"context"
	"io"

	"google.golang.org/grpc"

	"github.com/volclaim/volclaim/raftfsm"
	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
)

// Snapshot returns a state that holds every command acknowledged before the call.
// It copies the whole state from the leader; to follow changes, use [Client.Events].
func (c *Client) Snapshot(ctx context.Context) (snapshot *state.Snapshot, err error) {
	_, err = c.onLeader(ctx, func(s *session) error {
		return download(c.introduce(ctx), s, func(r io.Reader) (err error) {
			snapshot, err = raftfsm.ReadSnapshot(r)
			return err
		})
	})
	return snapshot, err
}

// Backup writes what [Client.Snapshot] returns, for volclaim.Restore. It holds
// inline secrets. Nothing is written until the whole state has been checked.
func (c *Client) Backup(ctx context.Context, w io.Writer) error {
	snapshot, err := c.Snapshot(ctx)
	if err != nil {
		return err
	}
	return raftfsm.WriteSnapshot(w, snapshot)
}

func download(ctx context.Context, s *session, read func(io.Reader) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := backupStream.open(ctx, s)
	if err != nil {
		return err
	}
	r := &chunkReader{stream: stream}
	if err = read(r); err != nil && r.err != nil {
		return r.err
	}
	return err
}

type chunkReader struct {
	stream grpc.ClientStream
	chunk  []byte
	err    error
}

func (r *chunkReader) Read(p []byte) (int, error) {
	for len(r.chunk) == 0 && r.err == nil {
		var next reply[[]byte]
		if r.err = errorOf(r.stream.RecvMsg(&next)); r.err == nil {
			r.chunk, r.err = next.result()
		}
	}
	n := copy(p, r.chunk)
	r.chunk = r.chunk[n:]
	return n, r.err
}

type chunkWriter struct{ stream grpc.ServerStream }

func (w chunkWriter) Write(p []byte) (int, error) {
	if err := w.stream.SendMsg(replyOf(p, nil)); err != nil {
		return 0, err
	}
	return len(p), nil
}

func (s *Server) backup(from caller, stream grpc.ServerStream) error {
	snapshot, err := s.backend.Read(stream.Context())
	if err == nil && snapshot.Level() > from.level() {
		err = structs.Errorf(structs.ErrOutdated, "the cluster is at level %d, and this client's build supports only level %d; upgrade the client",
			snapshot.Level(), from.level())
	}
	if err == nil {
		w := bufio.NewWriterSize(chunkWriter{stream}, 256<<10)
		if err = raftfsm.WriteSnapshot(w, snapshot); err == nil {
			err = w.Flush()
		}
	}
	if err != nil {
		return stream.SendMsg(replyOf([]byte(nil), err))
	}
	return nil
}
