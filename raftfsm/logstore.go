package raftfsm

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime/debug"
	"slices"
	"time"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"

	"github.com/volclaim/volclaim/internal/wire"
)

// logStore is raft's log and its term and vote. To bbolt it adds a checksum for
// each entry, and it turns a failing disk into an orderly stop.
type logStore struct {
	*raftboltdb.BoltStore
	reached *reached
	// running has ended and the server is cut off from its peers by the time
	// that stop returns.
	running context.Context
	stop    func(error)
}

// lockTimeout matters only if a program other than a server has the file open.
const lockTimeout = time.Second

func openLog(d *directory) (store *raftboltdb.BoltStore, err error) {
	path := d.file(logFile)
	if err := checkLogLength(path); err != nil {
		if d.begun() {
			return nil, err
		}
		// The first start ended before bbolt had made its file.
		if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	defer catchDamage(&err, debug.SetPanicOnFault(true))
	return raftboltdb.New(raftboltdb.Options{
		Path:                    path,
		BoltOptions:             &bbolt.Options{Timeout: lockTimeout, FreelistType: bbolt.FreelistMapType},
		MsgpackUseNewTimeFormat: true,
	})
}

// checkLogLength finds a file that is cut off, which bbolt would map and crash on.
func checkLogLength(path string) (err error) {
	defer catchDamage(&err, debug.SetPanicOnFault(true))
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) || err == nil && info.Size() == 0 {
		return fmt.Errorf("%w: %s is missing or empty", ErrDamaged, logFile)
	}
	db, err := bbolt.Open(path, 0o600, &bbolt.Options{ReadOnly: true, Timeout: lockTimeout})
	if errors.Is(err, fs.ErrPermission) {
		return err
	} else if err != nil {
		return fmt.Errorf("%w: %s: %w", ErrDamaged, logFile, err)
	}
	defer db.Close()
	return db.View(func(tx *bbolt.Tx) error {
		if info.Size() < tx.Size() {
			return fmt.Errorf("%w: %s is cut off at %d of %d bytes", ErrDamaged, logFile, info.Size(), tx.Size())
		}
		return nil
	})
}

// catchDamage is deferred around the first reads, since bbolt panics or faults
// on a damaged page.
func catchDamage(err *error, panicOnFault bool) {
	debug.SetPanicOnFault(panicOnFault)
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("%w: %s: %v", ErrDamaged, logFile, cause)
	}
}

func checksumOf(log *raft.Log) []byte {
	head := binary.BigEndian.AppendUint64(make([]byte, 0, 17), log.Index)
	head = append(binary.BigEndian.AppendUint64(head, log.Term), byte(log.Type))
	sum := wire.Checksum(wire.Checksum(wire.Checksum(0, head), log.Data), log.Extensions)
	return binary.BigEndian.AppendUint32(head[:0], sum)
}

// read returns an entry, raft.ErrLogNotFound or an ErrDamaged.
func (s *logStore) read(index uint64, log *raft.Log) error {
	*log = raft.Log{}
	err := s.BoltStore.GetLog(index, log)
	if errors.Is(err, raft.ErrLogNotFound) {
		return err
	}
	if end := len(log.Extensions) - wordBytes; err == nil && end >= 0 && log.Index == index {
		sum := log.Extensions[end:]
		if log.Extensions = log.Extensions[:end]; bytes.Equal(sum, checksumOf(log)) {
			return nil
		}
	}
	return fmt.Errorf("%w: entry %d of %s fails its checksum", ErrDamaged, index, logFile)
}

// GetLog hides damage from raft, which would panic. The stand-in goes nowhere,
// since the server has stopped.
func (s *logStore) GetLog(index uint64, log *raft.Log) error {
	err := s.read(index, log)
	if errors.Is(err, ErrDamaged) {
		s.stop(err)
		*log = raft.Log{Index: index, Type: raft.LogNoop}
		return nil
	}
	return err
}

func (s *logStore) StoreLog(log *raft.Log) error { return s.StoreLogs([]*raft.Log{log}) }

func (s *logStore) StoreLogs(logs []*raft.Log) error {
	if len(logs) == 0 {
		return nil
	}
	copies, stored := make([]raft.Log, len(logs)), make([]*raft.Log, len(logs))
	for i, log := range logs {
		copies[i], stored[i] = *log, &copies[i]
		copies[i].Extensions = slices.Concat(log.Extensions, checksumOf(log))
	}
	return s.write(func() error {
		if err := s.BoltStore.StoreLogs(stored); err != nil {
			return err
		}
		return s.reached.raise(logs[len(logs)-1].Index)
	})
}

func (s *logStore) DeleteRange(from, to uint64) error {
	return s.write(func() error {
		last, err := s.LastIndex()
		if err == nil && to >= last {
			err = s.reached.lower(max(from, 1) - 1)
		}
		if err != nil {
			return err
		}
		return s.BoltStore.DeleteRange(from, to)
	})
}

// Set and SetUint64 hide a failure from raft, which would panic. Nobody hears of
// the term or vote that wasn't stored, since the server has stopped.
func (s *logStore) Set(key, value []byte) error {
	_ = s.write(func() error { return s.BoltStore.Set(key, value) })
	return nil
}

func (s *logStore) SetUint64(key []byte, value uint64) error {
	return s.Set(key, binary.BigEndian.AppendUint64(nil, value))
}

// write stops the server if change fails: what the disk holds is unknown then.
func (s *logStore) write(change func() error) error {
	err := context.Cause(s.running)
	if err == nil {
		if err = change(); err != nil {
			err = fmt.Errorf("write to %s: %w", logFile, err)
		}
	}
	if err != nil {
		s.stop(err)
	}
	return err
}
