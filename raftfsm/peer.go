package raftfsm

import (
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

// Peers returns the servers that vote, as far as this one knows. Until it has a log,
// that is its bootstrap list.
func (s *Server) Peers() []Peer {
	servers := s.raft.GetConfiguration().Configuration().Servers
	if len(servers) == 0 {
		return slices.Clone(s.config.Bootstrap)
	}
	return peersOf(slices.DeleteFunc(slices.Clone(servers), func(server raft.Server) bool { return server.Suffrage != raft.Voter }))
}

// servers also returns those that are being added, and get entries but no vote yet.
func (s *Server) servers() []Peer { return peersOf(s.raft.GetConfiguration().Configuration().Servers) }

func peersOf(servers []raft.Server) (peers []Peer) {
	for _, server := range servers {
		peers = append(peers, Peer{ServerID(server.ID), string(server.Address)})
	}
	return peers
}
