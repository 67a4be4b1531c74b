package raftfsm

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/volclaim/volclaim/internal/durable"
)

// With two, one that is damaged can often be made up for by the log.
const snapshotsKept = 2

// snapshotStore is raft's file store, with private files, checks of their
// content, and nothing left over from a snapshot that failed.
type snapshotStore struct {
	*raft.FileSnapshotStore
	path    string
	reached *reached
	// stopIfDamaged is set once the start has dealt with the damage that it found.
	stopIfDamaged func(error) error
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

// List returns the sound snapshots, newest first.
func (s *snapshotStore) List() (sound []*raft.SnapshotMeta, err error) {
	found, err := s.scan()
	for i, f := range found {
		if f.damage == nil {
			sound = append(sound, f.meta)
		} else if i == 0 {
			s.report(f.damage)
		}
	}
	return sound, err
}

func (s *snapshotStore) Open(id string) (*raft.SnapshotMeta, io.ReadCloser, error) {
	meta, source, err := s.FileSnapshotStore.Open(id)
	if err != nil {
		err = damagedSnapshot(id, fmt.Errorf("%s against %s: %w", stateFile, metaFile, err))
		s.report(err)
	}
	return meta, source, err
}

// report stops a running server, or raft would offer a follower the same snapshot
// for ever. A file that can't be opened may only have made way for a newer snapshot.
func (s *snapshotStore) report(damage error) {
	if _, system := errors.AsType[*fs.PathError](damage); !system && s.stopIfDamaged != nil {
		_ = s.stopIfDamaged(damage)
	}
}

// restore loads a snapshot into fsm.
func (s *snapshotStore) restore(name string, fsm *FSM) error {
	_, source, err := s.Open(name)
	if err != nil {
		return err
	}
	defer source.Close()
	if err := fsm.Restore(source); err != nil {
		return fmt.Errorf("%s: %w", filepath.Join(snapshotsDir, name, stateFile), err)
	}
	return nil
}

// keepOnly removes every snapshot that is not listed, and gives the others their checksum.
func (s *snapshotStore) keepOnly(sound []*raft.SnapshotMeta) error {
	err := s.removeIf(func(name string) bool {
		return !slices.ContainsFunc(sound, func(m *raft.SnapshotMeta) bool { return m.ID == name })
	})
	for _, meta := range sound {
		err = errors.Join(err, s.addChecksum(meta))
	}
	return err
}

func (s *snapshotStore) Create(version raft.SnapshotVersion, index, term uint64, configuration raft.Configuration,
	configurationIndex uint64, transport raft.Transport,
) (raft.SnapshotSink, error) {
	inner, err := s.FileSnapshotStore.Create(version, index, term, configuration, configurationIndex, transport)
	if err != nil {
		return nil, s.abandon(position{index, term}, err)
	}
	sink := &snapshotSink{inner, s, position{index, term}}
	dir := filepath.Join(s.path, sink.ID()+tempSuffix)
	err = cmp.Or(
		os.Chmod(dir, 0o700), os.Chmod(filepath.Join(dir, metaFile), 0o600), os.Chmod(filepath.Join(dir, stateFile), 0o600),
		durable.WriteFile(filepath.Join(dir, membersChecksum), checksumOfMembers(configuration, configurationIndex)),
	)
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
