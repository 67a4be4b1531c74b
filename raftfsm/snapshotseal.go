package raftfsm

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/hashicorp/raft"

	"github.com/volclaim/volclaim/internal/durable"
	"github.com/volclaim/volclaim/internal/private"
	"github.com/volclaim/volclaim/raftfsm/seal"
)

func stateFileOf(snapshot string) string { return filepath.Join(snapshotsDir, snapshot, stateFile) }

// keyOf returns the key of a snapshot, which is "" if it has none.
func (s *snapshotStore) keyOf(name string) (seal.KeyID, error) {
	file, err := os.Open(filepath.Join(s.path, name, stateFile))
	if err != nil {
		return "", err
	}
	defer file.Close()
	return seal.KeyOf(file)
}

// require fails unless keys open every snapshot. It changes nothing, and leaves damage to
// those who read the snapshots.
func (s *snapshotStore) require(keys *seal.Keyring) error {
	found, err := s.scan()
	if errors.Is(err, os.ErrNotExist) {
		return nil
	}
	for _, f := range found {
		id, _ := s.keyOf(f.name)
		if err := keys.Internal(private.Access{}).Require(id); err != nil {
			return fmt.Errorf("%s: %w", stateFileOf(f.name), err)
		}
	}
	return err
}

// read calls use with the content of a snapshot, once the file has passed its checksum.
func (s *snapshotStore) read(name string, use func(io.Reader) error) error {
	_, source, err := s.openContent(name)
	if err != nil {
		return err
	}
	defer source.Close()
	if err := use(source); err != nil {
		return fmt.Errorf("%s: %w", stateFileOf(name), err)
	}
	return nil
}

type snapshotContent struct {
	io.Reader
	io.Closer
}

func (s *snapshotStore) openContent(name string) (*raft.SnapshotMeta, io.ReadCloser, error) {
	meta, file, err := s.FileSnapshotStore.Open(name)
	if err != nil {
		return nil, nil, damagedSnapshot(name, fmt.Errorf("%s against %s: %w", stateFile, metaFile, err))
	}
	content, err := s.keys.Load().NewReader(file)
	if err != nil {
		return nil, nil, errors.Join(fmt.Errorf("%s: %w", stateFileOf(name), err), file.Close())
	}
	return meta, snapshotContent{content, file}, nil
}

// contentSize returns what raft must announce to a follower, which gets a snapshot unsealed.
func (s *snapshotStore) contentSize(meta *raft.SnapshotMeta) (size int64, _ error) {
	if id, err := s.keyOf(meta.ID); err != nil || id == "" {
		return meta.Size, err
	}
	err := s.read(meta.ID, func(content io.Reader) (err error) {
		size, err = io.Copy(io.Discard, content)
		return err
	})
	return size, err
}

// reseal replaces each snapshot that isn't sealed with the current key by a copy that is. It
// needs all of s.sinks. A crash leaves a snapshot, its copy, or both.
func (s *snapshotStore) reseal(ctx context.Context, transport raft.Transport) error {
	found, err := s.scan()
	if err != nil {
		return err
	}
	for i, f := range found {
		if id, _ := s.keyOf(f.name); id == s.keys.Load().Current() {
			continue
		}
		if err = f.damage; err == nil {
			err = s.copy(ctx, f.meta, transport)
		}
		if i > 0 && errors.Is(err, ErrDamaged) {
			s.logger.Warn("dropping a damaged snapshot, since there is a newer one", "error", err)
		} else if err != nil {
			s.report(err)
			return err
		}
		// A start removes whatever has the suffix, and would warn of half a snapshot.
		path := filepath.Join(s.path, f.name)
		if err := os.Rename(path, path+tempSuffix); err != nil {
			return err
		}
	}
	return errors.Join(s.removeUnfinished(), durable.SyncDir(s.path))
}

func (s *snapshotStore) copy(ctx context.Context, meta *raft.SnapshotMeta, transport raft.Transport) error {
	return s.read(meta.ID, func(content io.Reader) error {
		sink, err := s.create(s.copies, meta, transport)
		// Raft tells snapshots at one position apart by the millisecond.
		for err == nil && sink.ID() == meta.ID {
			if err = sink.Cancel(); err == nil {
				sink, err = s.create(s.copies, meta, transport)
			}
		}
		if err != nil {
			return err
		}
		for err == nil {
			if err = context.Cause(ctx); err == nil {
				_, err = io.CopyN(sink, content, stepBytes)
			}
		}
		if !errors.Is(err, io.EOF) {
			return errors.Join(err, sink.Cancel())
		}
		return sink.Close()
	})
}
