package raftfsm

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"sync"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"

	"github.com/volclaim/volclaim/internal/boltcheck"
	"github.com/volclaim/volclaim/internal/wire"
)

// logStore is raft's log and its term and vote. To bbolt it adds checksums, and it
// turns a failing disk into an orderly stop.
type logStore struct {
	*raftboltdb.BoltStore
	path  string
	guard boltcheck.Guard
	seal  logSeal

	// writing is held for each write, and for each step of a [logCopy].
	writing sync.Mutex
	// changedFrom is the lowest index that was written, or dropped with the log's tail, since the last step.
	changedFrom uint64
	// replacing keeps all calls out while BoltStore and seal change. It is locked only with
	// writing held, so a write may read again without waiting for itself.
	replacing sync.RWMutex

	// badMetaPage is set if the last commit may be lost. The file is read-only then.
	badMetaPage error
	reached     *reached
	// running has ended and the server is cut off from its peers by the time
	// that stop returns.
	running context.Context
	stop    func(error)
}

func checksumOf(log *raft.Log) []byte {
	head := placeOf(log)
	sum := wire.Checksum(wire.Checksum(wire.Checksum(0, head), log.Data), log.Extensions)
	return binary.BigEndian.AppendUint32(head[:0], sum)
}

// read returns an entry, raft.ErrLogNotFound or an ErrDamaged.
func (s *logStore) read(index uint64, log *raft.Log) error {
	*log = raft.Log{}
	var sealed logSeal
	err := s.guarded(func() error {
		sealed = s.seal
		return s.BoltStore.GetLog(index, log)
	})
	if errors.Is(err, raft.ErrLogNotFound) || errors.Is(err, ErrDamaged) {
		return err
	}
	if end := len(log.Extensions) - crc32.Size; err == nil && end >= 0 && log.Index == index {
		sum := log.Extensions[end:]
		if log.Extensions = log.Extensions[:end]; bytes.Equal(sum, checksumOf(log)) {
			return sealed.open(log)
		}
	}
	return fmt.Errorf("%w: entry %d of %s fails its checksum", ErrDamaged, index, logFile)
}

// GetLog hides damage from raft, which would panic. The stand-in goes nowhere,
// since the server has stopped.
func (s *logStore) GetLog(index uint64, log *raft.Log) error {
	err := s.stopIfDamaged(s.read(index, log))
	if errors.Is(err, ErrDamaged) {
		*log = raft.Log{Index: index, Type: raft.LogNoop}
		return nil
	}
	return err
}

func (s *logStore) FirstIndex() (uint64, error) { return s.index((*raftboltdb.BoltStore).FirstIndex) }

func (s *logStore) LastIndex() (uint64, error) { return s.index((*raftboltdb.BoltStore).LastIndex) }

func (s *logStore) index(find func(*raftboltdb.BoltStore) (uint64, error)) (index uint64, err error) {
	err = s.guarded(func() error {
		index, err = find(s.BoltStore)
		return err
	})
	return index, s.stopIfDamaged(err)
}

func (s *logStore) stopIfDamaged(err error) error {
	if errors.Is(err, ErrDamaged) {
		err = withRemedy(err)
		s.stop(err)
	}
	return err
}

func (s *logStore) StoreLog(log *raft.Log) error { return s.StoreLogs([]*raft.Log{log}) }

func (s *logStore) StoreLogs(logs []*raft.Log) error {
	if len(logs) == 0 {
		return nil
	}
	return s.write(func() error {
		s.changedFrom = min(s.changedFrom, logs[0].Index)
		stored, err := s.seal.stored(logs)
		if err == nil {
			err = s.BoltStore.StoreLogs(stored)
		}
		if err != nil {
			return err
		}
		return s.reached.raise(logs[len(logs)-1].Index)
	})
}

func (s *logStore) DeleteRange(from, to uint64) error {
	return s.write(func() error {
		last, err := s.BoltStore.LastIndex()
		if err == nil && to >= last {
			s.changedFrom = min(s.changedFrom, from)
			err = s.reached.lower(max(from, 1) - 1)
		}
		if err != nil {
			return err
		}
		return s.BoltStore.DeleteRange(from, to)
	})
}

// write stops the server if change fails: what the disk holds is unknown then.
func (s *logStore) write(change func() error) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	err := context.Cause(s.running)
	if err == nil {
		if err = s.guarded(change); err != nil {
			err = withRemedy(fmt.Errorf("write to %s: %w", logFile, err))
		}
	}
	if err != nil {
		s.stop(err)
	}
	return err
}
