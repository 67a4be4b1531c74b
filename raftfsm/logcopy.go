package raftfsm

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"

	"github.com/volclaim/volclaim/internal/durable"
	"github.com/volclaim/volclaim/internal/wire"
	"github.com/volclaim/volclaim/raftfsm/seal"
)

// Writes to the log wait for one step of a copy. A step takes as many entries as raft has added
// since the one before, and more up to either limit, so the copy gains on any load.
const (
	stepEntries = 1024
	stepBytes   = 1 << 20
)

// logCopy changes the key of the log while raft goes on using it. It copies the entries into
// a new file in steps, and the last step renames that file over the old one. Until then the
// old file has every write, so a crash leaves one whole log under one key.
//
// Between steps, raft may drop entries at either end and write others in their place. The
// store notes the lowest index that it has changed, and the copy goes back there.
type logCopy struct {
	from *logStore
	to   *raftboltdb.BoltStore
	seal logSeal
	// next is the index of the first entry that is yet to be copied.
	next uint64
	// last is where the log ended at the previous step.
	last uint64
}

// newLogCopy begins a copy that is sealed with the current one of keys.
func newLogCopy(from *logStore, keys *seal.Keyring) (c *logCopy, err error) {
	c = &logCopy{from: from, seal: logSeal{keys.Current(), keys}, last: math.MaxUint64}
	c.to, err = raftboltdb.New(raftboltdb.Options{
		Path: c.path(), BoltOptions: &bbolt.Options{Timeout: lockTimeout}, NoSync: true, MsgpackUseNewTimeFormat: true,
	})
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(c.path()))
	}
	return c, nil
}

func (c *logCopy) path() string { return c.from.path + tempSuffix }

// close removes what there is of a copy that hasn't replaced the log.
func (c *logCopy) close() error { return errors.Join(c.to.Close(), os.RemoveAll(c.path())) }

// run ends the copy. If an entry is damaged, next is its index.
func (c *logCopy) run(ctx context.Context) error {
	// Most of the file is synced while raft can still write.
	if err := c.catchUp(ctx, func() error { return nil }); err != nil {
		return err
	}
	if err := c.to.Sync(); err != nil {
		return err
	}
	return c.catchUp(ctx, c.replace)
}

// catchUp copies up to the end of the log, and calls then before anything more is written.
func (c *logCopy) catchUp(ctx context.Context, then func() error) (err error) {
	for whole := false; !whole && err == nil; {
		if err := context.Cause(ctx); err != nil {
			return err
		}
		c.from.writing.Lock()
		if whole, err = c.step(); whole && err == nil {
			err = then()
		}
		c.from.writing.Unlock()
	}
	return err
}

// step needs the lock for writing.
func (c *logCopy) step() (whole bool, _ error) {
	first, err := c.from.FirstIndex()
	last, lastErr := c.from.LastIndex()
	if err := errors.Join(err, lastErr); err != nil {
		return false, err
	}
	// An empty log begins and ends at 0.
	c.next, c.from.changedFrom = max(min(c.next, c.from.changedFrom, last+1), first, 1), math.MaxUint64
	if err := errors.Join(c.to.DeleteRange(0, max(first, 1)-1), c.to.DeleteRange(c.next, math.MaxUint64)); err != nil {
		return false, err
	}
	var logs []*raft.Log
	var size int64
	var damage error
	even := c.next + last - min(last, c.last)
	for c.last = last; c.next <= last && (c.next <= even || c.next < even+stepEntries && size < stepBytes); c.next++ {
		log := new(raft.Log)
		// The log skips ahead after a snapshot from the leader.
		if err := c.from.read(c.next, log); err == nil {
			logs, size = append(logs, log), size+entryBytes(log)
		} else if !errors.Is(err, raft.ErrLogNotFound) {
			damage = err
			break
		}
	}
	if logs, err = c.seal.stored(logs); err == nil {
		err = c.to.StoreLogs(logs)
	}
	return c.next > last, errors.Join(damage, err)
}

// replace needs the lock for writing, and a whole copy.
func (c *logCopy) replace() error {
	for _, key := range []string{termKey, voteTermKey, candidateKey} {
		value, err := c.from.stored(key)
		if err == nil && value != nil {
			err = c.to.Set([]byte(key), value)
		}
		if err != nil {
			return err
		}
	}
	err := c.to.Set([]byte(sealKey), wire.AppendChecksum([]byte(c.seal.key)))
	if err := errors.Join(err, c.to.Sync(), c.to.Close()); err != nil {
		return err
	}
	return c.from.replaceFile(c.path(), c.seal)
}

// replaceFile stops the server if it fails, since the log is closed by then. Windows renames
// no open file.
func (s *logStore) replaceFile(path string, sealed logSeal) error {
	s.replacing.Lock()
	defer s.replacing.Unlock()
	err := s.Close()
	if err == nil {
		err = os.Rename(path, s.path)
	}
	if err == nil {
		err = durable.SyncDir(filepath.Dir(s.path))
	}
	if err == nil {
		err = s.openBolt()
	}
	if err != nil {
		err = fmt.Errorf("replace %s: %w", logFile, err)
		s.stop(err)
		return err
	}
	s.seal = sealed
	return nil
}
