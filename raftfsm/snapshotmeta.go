package raftfsm

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hashicorp/go-msgpack/v2/codec"
	"github.com/hashicorp/raft"

	"github.com/volclaim/volclaim/internal/durable"
	"github.com/volclaim/volclaim/internal/wire"
)

// The files of a snapshot. Raft writes the first two, and has a checksum only for
// the state, although the other says who may vote.
const (
	stateFile       = "state.bin"
	metaFile        = "meta.json"
	membersChecksum = "members.crc"
)

// foundSnapshot is a snapshot's directory, with its meta or what is wrong with that.
type foundSnapshot struct {
	name   string
	at     position
	meta   *raft.SnapshotMeta
	damage error
}

// scan returns all snapshots, newest first. Raft's own list skips one whose meta it
// can't parse, and sorts the others by fields that it hasn't checked.
func (s *snapshotStore) scan() ([]foundSnapshot, error) {
	entries, err := os.ReadDir(s.path)
	var found []foundSnapshot
	for _, entry := range entries {
		f := foundSnapshot{name: entry.Name()}
		if _, err := fmt.Sscanf(f.name, "%d-%d-", &f.at.term, &f.at.index); err == nil && !strings.HasSuffix(f.name, tempSuffix) {
			f.meta, f.damage = s.readMeta(f.name)
			found = append(found, f)
		}
	}
	slices.SortFunc(found, func(a, b foundSnapshot) int {
		return cmp.Or(cmp.Compare(b.at.term, a.at.term), cmp.Compare(b.at.index, a.at.index), cmp.Compare(b.name, a.name))
	})
	return found, err
}

// readMeta checks each field against something else that repeats it.
func (s *snapshotStore) readMeta(name string) (*raft.SnapshotMeta, error) {
	dir, meta := filepath.Join(s.path, name), new(raft.SnapshotMeta)
	data, err := os.ReadFile(filepath.Join(dir, metaFile))
	if err == nil {
		err = json.Unmarshal(data, meta)
	}
	if err != nil {
		return nil, damagedSnapshot(name, fmt.Errorf("%s: %w", metaFile, err))
	}
	state, err := os.Stat(filepath.Join(dir, stateFile))
	if err != nil {
		return nil, damagedSnapshot(name, err)
	}
	sum, err := os.ReadFile(filepath.Join(dir, membersChecksum))
	switch {
	case errors.Is(err, fs.ErrNotExist):
		err = nil // An earlier release took the snapshot.
	case err == nil && !bytes.Equal(sum, checksumOfMembers(meta.Configuration, meta.ConfigurationIndex)):
		err = fmt.Errorf("the members in %s don't match %s", metaFile, membersChecksum)
	}
	switch {
	case err != nil:
	case meta.Version != raft.SnapshotVersionMax:
		err = fmt.Errorf("%s has version %d", metaFile, meta.Version)
	case meta.ID != name || !(position{meta.Index, meta.Term}).names(name):
		err = fmt.Errorf("the ID, term or index in %s doesn't match the snapshot's name", metaFile)
	case meta.ConfigurationIndex > meta.Index || !peersAgree(meta):
		err = fmt.Errorf("the members in %s contradict its other fields", metaFile)
	case meta.Size != state.Size():
		err = fmt.Errorf("%s has %d bytes, and %s says %d", stateFile, state.Size(), metaFile, meta.Size)
	default:
		return meta, nil
	}
	return nil, damagedSnapshot(name, err)
}

// addChecksum covers the members of a sound snapshot that an earlier release took.
func (s *snapshotStore) addChecksum(meta *raft.SnapshotMeta) error {
	path := filepath.Join(s.path, meta.ID, membersChecksum)
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return durable.WriteFile(path, checksumOfMembers(meta.Configuration, meta.ConfigurationIndex))
}

func damagedSnapshot(name string, cause error) error {
	return fmt.Errorf("%w: %s: %w", ErrDamaged, filepath.Join(snapshotsDir, name), cause)
}

// peersAgree compares the members with Peers, where raft repeats the voters' addresses.
func peersAgree(meta *raft.SnapshotMeta) bool {
	var peers, voters [][]byte
	for _, server := range meta.Configuration.Servers {
		if server.Suffrage == raft.Voter {
			voters = append(voters, []byte(server.Address))
		}
	}
	err := codec.NewDecoderBytes(meta.Peers, new(codec.MsgpackHandle)).Decode(&peers)
	return err == nil && slices.EqualFunc(peers, voters, bytes.Equal)
}

func checksumOfMembers(members raft.Configuration, index uint64) []byte {
	data := binary.BigEndian.AppendUint64(nil, index)
	for _, server := range members.Servers {
		data = binary.BigEndian.AppendUint64(data, uint64(server.Suffrage))
		for _, text := range []string{string(server.ID), string(server.Address)} {
			data = append(binary.BigEndian.AppendUint32(data, uint32(len(text))), text...)
		}
	}
	return binary.BigEndian.AppendUint32(nil, wire.Checksum(0, data))
}
