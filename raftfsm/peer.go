package raftfsm

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/hashicorp/raft"

	"github.com/volclaim/volclaim/structs"
)

// ServerID names a server.
type ServerID string

// Peer is a server of the cluster.
type Peer struct {
	ID ServerID `json:"id"`
	// Address is what the stream layer dials.
	Address string `json:"address"`
}

func (p Peer) validate() error {
	for _, text := range []string{string(p.ID), p.Address} {
		if text == "" || len(text) > 255 || !utf8.ValidString(text) || strings.ContainsFunc(text, notGraphic) {
			return structs.Errorf(structs.ErrInvalid,
				"server %.64q at %.64q: an ID and an address are 1 to 255 bytes of printable text", p.ID, p.Address)
		}
	}
	return nil
}

func notGraphic(r rune) bool { return !strconv.IsGraphic(r) }

func validatePeers(peers []Peer) error {
	for i, peer := range peers {
		if err := peer.validate(); err != nil {
			return err
		}
		for _, other := range peers[:i] {
			if peer.ID == other.ID || peer.Address == other.Address {
				return structs.Errorf(structs.ErrInvalid, "servers %q at %s and %q at %s share an ID or an address",
					other.ID, other.Address, peer.ID, peer.Address)
			}
		}
	}
	return nil
}

func configurationOf(peers []Peer) (configuration raft.Configuration) {
	for _, peer := range peers {
		configuration.Servers = append(configuration.Servers,
			raft.Server{Suffrage: raft.Voter, ID: raft.ServerID(peer.ID), Address: raft.ServerAddress(peer.Address)})
	}
	return configuration
}

// Self returns this server.
func (s *Server) Self() Peer { return s.self }

// Peers returns the servers that vote, as far as this one knows.
func (s *Server) Peers() []Peer {
	var peers []Peer
	for _, server := range s.raft.GetConfiguration().Configuration().Servers {
		if server.Suffrage == raft.Voter {
			peers = append(peers, Peer{ServerID(server.ID), string(server.Address)})
		}
	}
	return peers
}

// AddServer gives a vote to a running server with an empty directory, or changes
// a server's address. Only the leader can. The server must answer first, since a
// vote for one that doesn't can cost the cluster its quorum.
func (s *Server) AddServer(ctx context.Context, peer Peer) error {
	if s.config.Stream == nil {
		return structs.Errorf(structs.ErrInvalid, "a server without a stream can't have peers")
	}
	others := slices.DeleteFunc(s.Peers(), func(p Peer) bool { return p.ID == peer.ID })
	if err := validatePeers(append(others, peer)); err != nil {
		return err
	}
	return s.changePeers(ctx, func() error {
		// A server that began alone is listed without an address.
		if slices.Contains(others, Peer{s.self.ID, localName}) {
			if err := s.addVoter(s.self); err != nil {
				return err
			}
		}
		if err := s.probe(peer); err != nil {
			return err
		}
		return s.addVoter(peer)
	})
}

// probe sends a message of term 0, which every server answers and none acts on.
func (s *Server) probe(peer Peer) error {
	request := raft.RequestPreVoteRequest{RPCHeader: raft.RPCHeader{
		ProtocolVersion: raft.ProtocolVersionMax, ID: []byte(s.self.ID), Addr: []byte(s.self.Address),
	}}
	err := s.transport.RequestPreVote(raft.ServerID(peer.ID), raft.ServerAddress(peer.Address), &request, &raft.RequestPreVoteResponse{})
	if err != nil {
		return structs.Errorf(structs.ErrNotFound, "server %q doesn't answer at %s; start it first: %v", peer.ID, peer.Address, err)
	}
	return nil
}

func (s *Server) addVoter(peer Peer) error {
	return s.raft.AddVoter(raft.ServerID(peer.ID), raft.ServerAddress(peer.Address), 0, 0).Error()
}

// RemoveServer takes a server out of the cluster. Only the leader can, and it may
// remove itself. Removing one that isn't there succeeds.
func (s *Server) RemoveServer(ctx context.Context, id ServerID) error {
	return s.changePeers(ctx, func() error {
		if peers := s.Peers(); len(peers) == 1 && peers[0].ID == id {
			return structs.Errorf(structs.ErrConflict, "server %q is the last of its cluster", id)
		}
		return s.raft.RemoveServer(raft.ServerID(id), 0, 0).Error()
	})
}

func (s *Server) changePeers(ctx context.Context, change func() error) error {
	if _, err := s.awaitReign(ctx); err != nil {
		return err
	}
	switch err := s.await(ctx, change); {
	case err == nil:
		return nil
	case errors.Is(err, raft.ErrNotLeader):
		return s.notLeader()
	default:
		return unknownUnlessTyped(err)
	}
}
