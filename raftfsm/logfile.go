package raftfsm

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/volclaim/volclaim/internal/boltcheck"
	"github.com/volclaim/volclaim/internal/private"
	"github.com/volclaim/volclaim/raftfsm/seal"
	"github.com/volclaim/volclaim/structs"
)

// The buckets of raft-boltdb.
const (
	entriesBucket = "logs"
	voteBucket    = "conf"
)

// lockTimeout matters only if a program other than a server has the file open.
const lockTimeout = time.Second

// open checks the whole file before bbolt relies on any of it, and its key before anything is written.
func (s *logStore) open(d *directory) error {
	s.path = d.file(logFile)
	err := checkLog(s.path, &s.seal)
	damage, _ := errors.AsType[*boltcheck.Damage](err)
	switch {
	case damage != nil && !d.begun():
		// The first start ended before bbolt had made its file.
		if err := os.Remove(s.path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	case damage != nil && damage.OneMetaPage:
		s.badMetaPage = damage
	case errors.Is(err, bolterrors.ErrTimeout):
		return structs.Errorf(structs.ErrInUse, "another program has %s open; stop that one", logFile)
	case err != nil:
		return inLog(err)
	}
	if err := s.require(s.seal.keys); err != nil {
		return err
	}
	// A change of key was cut short.
	if err := os.RemoveAll(s.path + tempSuffix); err != nil {
		return err
	}
	return s.openBolt()
}

// require fails unless keys open the file.
func (s *logStore) require(keys *seal.Keyring) error {
	if err := keys.Internal(private.Access{}).Require(s.seal.key); err != nil {
		return fmt.Errorf("%s: %w", logFile, err)
	}
	return nil
}

// openBolt leaves a bad meta page as it is: any commit would overwrite it, and the
// next start would see nothing wrong.
func (s *logStore) openBolt() error {
	store, err := raftboltdb.New(raftboltdb.Options{
		Path:                    s.path,
		BoltOptions:             &bbolt.Options{Timeout: lockTimeout, FreelistType: bbolt.FreelistMapType, ReadOnly: s.badMetaPage != nil},
		MsgpackUseNewTimeFormat: true,
	})
	if err == nil {
		s.BoltStore = store
	}
	return err
}

// acceptLostCommit goes on from the meta page that is sound.
func (s *logStore) acceptLostCommit() error {
	s.badMetaPage = nil
	if err := s.Close(); err != nil {
		return err
	}
	return s.openBolt()
}

// checkLog also reads the file's key into sealed.
func checkLog(path string, sealed *logSeal) error {
	if info, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) || err == nil && info.Size() == 0 {
		return boltcheck.Damagef("it is missing or empty")
	}
	// A name that has changed would read as a log, a term or a vote that never was.
	return boltcheck.File(path, lockTimeout, func(bucket string, key, value []byte) error {
		switch name := string(key); {
		case bucket == entriesBucket && (key == nil || len(key) == 8):
		case bucket == voteBucket && (key == nil || name == termKey || name == voteTermKey || name == candidateKey):
		case bucket == voteBucket && name == sealKey:
			if sealed.readKey(value) != nil {
				return boltcheck.Damagef("the ID of its key fails its checksum")
			}
		default:
			return boltcheck.Damagef("it has an unknown bucket or key")
		}
		return nil
	})
}

// inLog makes an ErrDamaged of what the checker has found.
func inLog(err error) error {
	if damage, ok := errors.AsType[*boltcheck.Damage](err); ok {
		return fmt.Errorf("%w: %s: %s", ErrDamaged, logFile, damage.Error())
	}
	return err
}

// guarded runs calls of bbolt's, which panics if the file is damaged while it is open.
func (s *logStore) guarded(use func() error) error {
	s.replacing.RLock()
	defer s.replacing.RUnlock()
	return inLog(s.guard.Do(use))
}

func (s *logStore) Close() error { return withRemedy(inLog(s.guard.Close(s.BoltStore))) }
