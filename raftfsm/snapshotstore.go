package raftfsm

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
)

// With two, one that is damaged can often be made up for by the log.
const snapshotsKept = 2

// snapshotStore is raft's file store, with private files and nothing left over
// from a snapshot that failed.
type snapshotStore struct {
	*raft.FileSnapshotStore
	path    string
	reached *reached
}

func openSnapshots(d *directory, reached *reached, logger hclog.Logger) (*snapshotStore, error) {
	s := &snapshotStore{path: d.file(snapshotsDir), reached: reached}
	if err := os.MkdirAll(s.path, 0o700); err != nil {
		return nil, err
	}
	err := s.removeIf(func(name string) bool { return strings.HasSuffix(name, tempSuffix) })
	if err != nil {
		return nil, err
	}
	s.FileSnapshotStore, err = raft.NewFileSnapshotStoreWithLogger(d.path, snapshotsKept, logger)
	return s, err
}

func (s *snapshotStore) removeIf(unwanted func(name string) bool) error {
	entries, err := os.ReadDir(s.path)
	for _, entry := range entries {
		if unwanted(entry.Name()) {
			err = errors.Join(err, os.RemoveAll(filepath.Join(s.path, entry.Name())))
		}
	}
	return err
}

// abandon removes what raft leaves of a snapshot that failed with cause.
func (s *snapshotStore) abandon(at position, cause error) error {
	return cmp.Or(cause, s.removeIf(func(name string) bool { return at.names(name) && strings.HasSuffix(name, tempSuffix) }))
}

// names reports whether raft would give a snapshot at p this name.
func (p position) names(snapshot string) bool {
	return strings.HasPrefix(snapshot, fmt.Sprintf("%d-%d-", p.term, p.index)) && filepath.Base(snapshot) == snapshot
}

// restore loads a snapshot into fsm.
func (s *snapshotStore) restore(meta *raft.SnapshotMeta, fsm *FSM) error {
	// No checksum covers the index and the term, but the name repeats them.
	if !(position{meta.Index, meta.Term}).names(meta.ID) {
		return fmt.Errorf("%w: its name doesn't match its term and index", ErrDamaged)
	}
	_, source, err := s.Open(meta.ID)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	defer source.Close()
	return fsm.Restore(source)
}

// prune removes every snapshot that is not listed.
func (s *snapshotStore) prune(keep []*raft.SnapshotMeta) error {
	return s.removeIf(func(name string) bool {
		return !slices.ContainsFunc(keep, func(m *raft.SnapshotMeta) bool { return m.ID == name })
	})
}

func (s *snapshotStore) Create(version raft.SnapshotVersion, index, term uint64, configuration raft.Configuration,
	configurationIndex uint64, transport raft.Transport,
) (raft.SnapshotSink, error) {
	inner, err := s.FileSnapshotStore.Create(version, index, term, configuration, configurationIndex, transport)
	if err != nil {
		return nil, s.abandon(position{index, term}, err)
	}
	sink := &snapshotSink{inner, s, position{index, term}}
	err = filepath.WalkDir(filepath.Join(s.path, sink.ID()+tempSuffix), func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		} else if entry.IsDir() {
			return os.Chmod(path, 0o700)
		}
		return os.Chmod(path, 0o600)
	})
	if err != nil {
		return nil, errors.Join(err, sink.Cancel())
	}
	return sink, nil
}

type snapshotSink struct {
	raft.SnapshotSink
	store *snapshotStore
	at    position
}

func (s *snapshotSink) Close() error {
	if err := s.SnapshotSink.Close(); err != nil {
		return s.store.abandon(s.at, err)
	}
	return s.store.reached.raise(s.at.index)
}

func (s *snapshotSink) Cancel() error { return s.store.abandon(s.at, s.SnapshotSink.Cancel()) }
