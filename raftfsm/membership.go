package raftfsm

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/hashicorp/raft"

	"github.com/volclaim/volclaim/structs"
)

// AddServer gives a vote to a running server with an empty directory, or changes
// a server's address. Only the leader can. Where the new quorum needs the new
// server, as for a cluster's second, writes wait until that has caught up.
//
// It fails with [structs.ErrNotFound] if the server doesn't answer, and with
// [structs.ErrConflict] if it has a history of its own.
func (s *Server) AddServer(ctx context.Context, peer Peer) error {
	if s.config.Stream == nil {
		return structs.Errorf(structs.ErrInvalid, "a server without a stream can't have peers")
	}
	return s.changePeers(ctx, peer.ID, func(others []Peer, isMember bool) error {
		if err := validatePeers(append(others, peer)); err != nil {
			return err
		}
		term, err := s.probe(peer)
		if err != nil {
			return structs.Errorf(structs.ErrNotFound, "server %q doesn't answer at %s: %v", peer.ID, peer.Address, err)
		}
		// Raft takes two entries with one index and term to be the same, which
		// those of two clusters are not.
		if term > 0 && !isMember {
			return structs.Errorf(structs.ErrConflict,
				"server %q has been in a cluster before; start it with an empty directory and no bootstrap list", peer.ID)
		}
		// A server that began alone is listed without an address.
		if slices.Contains(others, Peer{s.self.ID, localName}) {
			if err := s.addVoter(s.self); err != nil {
				return err
			}
		}
		return s.addVoter(peer)
	})
}

func (s *Server) addVoter(peer Peer) error {
	return s.raft.AddVoter(raft.ServerID(peer.ID), raft.ServerAddress(peer.Address), 0, 0).Error()
}

// RemoveServer takes a server out of the cluster. Only the leader can, and it may
// remove itself. Removing one that isn't there succeeds. It fails with
// [structs.ErrConflict] unless a majority of those that would remain answers.
func (s *Server) RemoveServer(ctx context.Context, id ServerID) error {
	return s.changePeers(ctx, id, func(others []Peer, isMember bool) error {
		if isMember && !s.majorityAnswers(others) {
			return structs.Errorf(structs.ErrConflict, "without server %q, too few servers answer to elect a leader", id)
		}
		return s.raft.RemoveServer(raft.ServerID(id), 0, 0).Error()
	})
}

// changePeers runs change on the leader, and tells it the servers other than id.
func (s *Server) changePeers(ctx context.Context, id ServerID, change func(others []Peer, isMember bool) error) error {
	if _, err := s.awaitReign(ctx); err != nil {
		return err
	}
	err := s.await(ctx, func() error {
		s.changingPeers.Lock()
		defer s.changingPeers.Unlock()
		peers := s.Peers()
		others := slices.DeleteFunc(slices.Clone(peers), func(p Peer) bool { return p.ID == id })
		return change(others, len(others) < len(peers))
	})
	switch {
	case err == nil:
		return nil
	case errors.Is(err, raft.ErrNotLeader):
		return s.notLeader()
	}
	return unknownUnlessTyped(err)
}

func (s *Server) majorityAnswers(peers []Peer) bool {
	answers := make(chan error, len(peers))
	for _, peer := range peers {
		// A probe ends with the transport's timeout, or with the server.
		go func() {
			_, err := s.probe(peer)
			answers <- err
		}()
	}
	needed := len(peers)/2 + 1
	for i := 0; i < len(peers) && needed > 0; i++ {
		if <-answers == nil {
			needed--
		}
	}
	return needed == 0
}

// probe returns a server's term. It asks for a pre-vote in term 0, which every
// server answers and none acts on.
func (s *Server) probe(peer Peer) (term uint64, err error) {
	if peer.ID == s.self.ID && (peer == s.self || peer.Address == localName) {
		return s.raft.CurrentTerm(), nil
	}
	request := raft.RequestPreVoteRequest{RPCHeader: raft.RPCHeader{
		ProtocolVersion: raft.ProtocolVersionMax, ID: []byte(s.self.ID), Addr: []byte(s.self.Address),
	}}
	var response raft.RequestPreVoteResponse
	err = s.transport.RequestPreVote(raft.ServerID(peer.ID), raft.ServerAddress(peer.Address), &request, &response)
	if err == nil && ServerID(response.ID) != peer.ID {
		err = fmt.Errorf("the server there is %q", response.ID)
	}
	return response.Term, err
}
