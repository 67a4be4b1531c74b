package raftfsm

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	raftboltdb "github.com/hashicorp/raft-boltdb/v2"

	"github.com/volclaim/volclaim/internal/wire"
)

// Raft's keys for its term and its vote. If one changes on disk, a server can vote
// twice in a term.
//
// Each of the two terms is 8 bytes and then a checksum, and that of the vote's term
// covers the candidate too. A release that knows no checksum reads only the 8 bytes,
// and drops the checksum when it writes them, so none is ever stale. That holds for
// the candidate since raft always writes the vote's term first.
const (
	termKey      = "CurrentTerm"
	voteTermKey  = "LastVoteTerm"
	candidateKey = "LastVoteCand"
	termBytes    = 8
)

// stored returns nil for a key that was never set.
func (s *logStore) stored(key string) (value []byte, err error) {
	err = s.guarded(func() error {
		value, err = s.BoltStore.Get([]byte(key))
		return err
	})
	if errors.Is(err, raftboltdb.ErrKeyNotFound) {
		return nil, nil
	}
	return value, err
}

func withChecksum(term, candidate []byte) []byte {
	return binary.BigEndian.AppendUint32(slices.Clone(term), wire.Checksum(wire.Checksum(0, term), candidate))
}

// checkTerm returns what a term's key should hold if that still lacks its checksum.
func (s *logStore) checkTerm(key string) (checked []byte, err error) {
	value, err := s.stored(key)
	var candidate []byte
	if err == nil && key == voteTermKey {
		candidate, err = s.stored(candidateKey)
	}
	switch {
	case err != nil || value == nil && candidate == nil:
		return nil, err
	case len(value) == termBytes:
		return withChecksum(value, candidate), nil
	case len(value) < termBytes || !bytes.Equal(value, withChecksum(value[:termBytes], candidate)):
		return nil, fmt.Errorf("%w: the term or the vote in %s fails its checksum", ErrDamaged, logFile)
	}
	return nil, nil
}

// checksumVote checks the term and the vote, and adds a checksum where there is none.
func (s *logStore) checksumVote() error {
	for _, key := range []string{termKey, voteTermKey} {
		checked, err := s.checkTerm(key)
		if err == nil && checked != nil {
			err = s.BoltStore.Set([]byte(key), checked)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Set and SetUint64 hide a failure from raft, which would panic. Nobody hears of
// the term or vote that wasn't stored, since the server has stopped.
func (s *logStore) Set(key, value []byte) error {
	if string(key) == termKey {
		value = withChecksum(value, nil)
	}
	_ = s.write(func() error {
		if err := s.BoltStore.Set(key, value); err != nil || string(key) != candidateKey {
			return err
		}
		return s.checksumVote()
	})
	return nil
}

func (s *logStore) SetUint64(key []byte, value uint64) error {
	return s.Set(key, binary.BigEndian.AppendUint64(nil, value))
}

// Get checks again, since raft reads the vote from disk each time it is asked for one.
func (s *logStore) Get(key []byte) (value []byte, err error) {
	for _, term := range []string{termKey, voteTermKey} {
		if _, err := s.checkTerm(term); err != nil {
			return nil, s.stopIfDamaged(err)
		}
	}
	if value, err = s.stored(string(key)); err == nil && value == nil {
		err = raftboltdb.ErrKeyNotFound
	}
	return value, s.stopIfDamaged(err)
}

func (s *logStore) GetUint64(key []byte) (uint64, error) {
	value, err := s.Get(key)
	if err != nil {
		return 0, err
	}
	return binary.BigEndian.Uint64(value), nil
}
