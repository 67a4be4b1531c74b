package journal

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/volclaim/volclaim/csimanager/internal/mounter"
	"github.com/volclaim/volclaim/internal/boltcheck"
	"github.com/volclaim/volclaim/internal/durable"
	"github.com/volclaim/volclaim/structs"
)

const (
	// lockTimeout is the shortest that bbolt takes; with none it waits for ever.
	lockTimeout = time.Nanosecond
	// begunSuffix names an empty file beside a journal that has been usable. It tells
	// one that is cut to nothing from one whose first start was killed.
	begunSuffix = ".begun"
)

// Journal is an open file of records.
type Journal struct {
	path  string
	db    *bbolt.DB
	guard boltcheck.Guard
	// committing is held during a commit.
	committing sync.Mutex
}

// Open opens or makes a node's journal, and returns its records, oldest first.
// If it is open elsewhere, the error is [structs.ErrInUse].
func Open(path string, node structs.NodeID) (*Journal, []mounter.Record, error) {
	j := &Journal{path: path}
	var records []mounter.Record
	err := j.guard.Do(func() (err error) {
		records, err = j.open(path, node)
		return err
	})
	if err != nil {
		if j.db != nil {
			_ = j.guard.Close(j.db)
		}
		return nil, nil, fmt.Errorf("journal %s: %w", path, explain(err))
	}
	return j, records, nil
}

func (j *Journal) open(path string, node structs.NodeID) (records []mounter.Record, err error) {
	if err := checkFile(path); err != nil {
		return nil, err
	}
	if j.db, err = bbolt.Open(path, 0o600, &bbolt.Options{Timeout: lockTimeout}); err != nil {
		return nil, err
	}
	var fresh bool
	err = j.db.View(func(tx *bbolt.Tx) (err error) {
		// bbolt makes a file with transactions 0 and 1.
		if fresh = tx.ID() <= 1; !fresh {
			records, err = load(tx, node)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	if fresh {
		err = errors.Join(j.db.Update(func(tx *bbolt.Tx) error { return initialise(tx, node) }), durable.SyncDir(filepath.Dir(path)))
	}
	if err != nil {
		return nil, err
	}
	// Without the mark the journal works all the same, as it must on a full disk.
	_ = os.WriteFile(path+begunSuffix, nil, 0o600)
	return records, os.Chmod(path, 0o600)
}

// checkFile finds the damage that bbolt would crash on or overlook.
func checkFile(path string) error {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return os.RemoveAll(path + begunSuffix)
	case err != nil:
		return err
	case info.Size() > 0:
		// Each key and value is checked as it is loaded.
		return boltcheck.File(path, lockTimeout, func(string, []byte, []byte) error { return nil })
	}
	if _, err := os.Stat(path + begunSuffix); err == nil {
		return damaged("it is empty")
	}
	return nil
}

// explain puts the errors of bbolt and its checker in an operator's words.
func explain(err error) error {
	if damage, ok := errors.AsType[*boltcheck.Damage](err); ok {
		return damaged(damage.Error())
	} else if errors.Is(err, bolterrors.ErrTimeout) {
		return structs.Errorf(structs.ErrInUse, "another node manager has it open")
	}
	return err
}

// Change adds or replaces the record of a generation, or with a nil Record removes any.
type Change struct {
	Generation structs.Generation
	Record     *mounter.Record
}

// Write makes all the changes in one transaction, or none.
func (j *Journal) Write(changes ...Change) error {
	j.committing.Lock()
	defer j.committing.Unlock()
	err := j.guard.Do(func() error { return j.db.Update(func(tx *bbolt.Tx) error { return apply(tx, changes) }) })
	if err != nil {
		return fmt.Errorf("write the journal %s: %w", j.path, explain(err))
	}
	return nil
}

func apply(tx *bbolt.Tx, changes []Change) (err error) {
	records := tx.Bucket([]byte(recordsBucket))
	total := tallyAfter(tx, tx.ID()-1)
	for _, c := range changes {
		key := keyOf(c.Generation)
		total.remove(records.Get(key))
		if c.Record == nil {
			err = errors.Join(err, noteShared(tx, c.Generation, false), records.Delete(key))
			continue
		}
		value, encoding := encode(c.Record)
		total.add(value)
		err = errors.Join(err, encoding, noteShared(tx, c.Generation, c.Record.Shared()), records.Put(key, value))
	}
	return errors.Join(err, total.store(tx))
}

// Close waits for the commit under way, and closes the file.
func (j *Journal) Close() error {
	j.committing.Lock()
	defer j.committing.Unlock()
	if err := j.guard.Close(j.db); err != nil {
		return fmt.Errorf("close the journal %s: %w", j.path, explain(err))
	}
	return nil
}
