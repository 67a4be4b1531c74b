package raftfsm

import (
	"context"
	"fmt"
	"iter"

	"github.com/hashicorp/raft"

	"github.com/volclaim/volclaim/internal/voter"
)

// probeTerm marks a probe: a request for a pre-vote in a term that no election has.
// Every release answers it, and none acts on it.
const probeTerm = 0

// probeAnswer is what a server says about itself when asked.
type probeAnswer struct {
	*voter.Introduction
	server ServerID
	term   uint64
}

// empty reports whether the server has never been in a cluster that held an election.
func (a probeAnswer) empty() bool {
	return a.term == 0 && (a.FirstRelease() || a.Standing == voter.Empty)
}

func (s *Server) probe(peer Peer) (probeAnswer, error) {
	if peer.ID == s.self.ID && (peer == s.self || peer.Address == localName) {
		return probeAnswer{s.hear(peer.ID, s.introduce(nil)), peer.ID, s.raft.CurrentTerm()}, nil
	}
	request := raft.RequestPreVoteRequest{Term: probeTerm, RPCHeader: raft.RPCHeader{
		ProtocolVersion: raft.ProtocolVersionMax, ID: []byte(s.self.ID), Addr: []byte(s.self.Address),
	}}
	var response raft.RequestPreVoteResponse
	if err := s.transport.RequestPreVote(raft.ServerID(peer.ID), raft.ServerAddress(peer.Address), &request, &response); err != nil {
		return probeAnswer{}, err
	}
	if ServerID(response.ID) != peer.ID {
		return probeAnswer{}, fmt.Errorf("the server there is %q", response.ID)
	}
	return probeAnswer{s.hear(peer.ID, response.Addr), peer.ID, response.Term}, nil
}

// probeAll asks all servers at once, and yields the answers as they come.
func (s *Server) probeAll(ctx context.Context, peers []Peer) iter.Seq[probeAnswer] {
	return func(yield func(probeAnswer) bool) {
		answers := make(chan probeAnswer, len(peers))
		for _, peer := range peers {
			// A probe ends with the transport's timeout, or with the server.
			go func() {
				answer, _ := s.probe(peer) // A failure is an answer that is missing.
				answers <- answer
			}()
		}
		for range peers {
			select {
			case answer := <-answers:
				if answer.Introduction != nil && !yield(answer) {
					return
				}
			case <-ctx.Done():
				return
			}
		}
	}
}

// majority reports whether most of the servers belong to this group, vote, and give an answer that counts.
func (s *Server) majority(ctx context.Context, peers []Peer, counts func(probeAnswer) bool) bool {
	needed := len(peers)/2 + 1
	for answer := range s.probeAll(ctx, peers) {
		votes := answer.FirstRelease() || answer.Standing == voter.Voting
		if votes && !s.identity.Load().Foreign(answer.Introduction) && counts(answer) {
			if needed--; needed == 0 {
				return true
			}
		}
	}
	return false
}
