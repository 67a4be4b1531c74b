package journal

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"sync"
	"syscall"
	"time"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/volclaim/volclaim/internal/mounter"
	"github.com/volclaim/volclaim/structs"
)

// Journal is an open file of records.
type Journal struct {
	db *bbolt.DB

	// committing is held during a commit. The writes that come meanwhile gather
	// in next, and share one sync.
	committing sync.Mutex
	mu         sync.Mutex
	next       *batch
}

type batch struct {
	// values has nil for a record to erase.
	values    map[structs.Generation][]byte
	committed bool
	err       error
}

// Open opens or makes a node's journal, and returns its records, oldest first.
// If it is open elsewhere, the error is [structs.ErrInUse].
func Open(path string, node structs.NodeID) (*Journal, []mounter.Record, error) {
	j := &Journal{}
	records, err := j.open(path, node)
	if err != nil {
		if j.db != nil {
			_ = j.db.Close()
		}
		return nil, nil, fmt.Errorf("journal %s: %w", path, err)
	}
	return j, records, nil
}

func (j *Journal) open(path string, node structs.NodeID) (records []mounter.Record, err error) {
	// bbolt panics on a bad page, and faults beyond the end of a file that was cut short.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = damaged(fmt.Sprint(cause))
		}
	}()
	var file *os.File
	j.db, err = bbolt.Open(path, 0o600, &bbolt.Options{
		Timeout: time.Nanosecond,
		OpenFile: func(path string, flags int, mode fs.FileMode) (_ *os.File, err error) {
			file, err = os.OpenFile(path, flags, mode)
			return file, err
		},
	})
	switch _, system := errors.AsType[syscall.Errno](err); {
	case system:
		return nil, err
	case errors.Is(err, bolterrors.ErrTimeout):
		return nil, structs.Errorf(structs.ErrInUse, "another node manager has it open")
	case err != nil:
		return nil, damaged(err.Error())
	}
	if err := checkRoots(file, j.db.Info().PageSize); err != nil {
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
		err = errors.Join(j.db.Update(func(tx *bbolt.Tx) error { return initialise(tx, node) }), syncDir(filepath.Dir(path)))
	}
	return records, errors.Join(err, file.Chmod(0o600))
}

func syncDir(path string) error {
	if runtime.GOOS == "windows" {
		return nil
	}
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// Save adds a record, or replaces that of the same generation.
func (j *Journal) Save(r *mounter.Record) error {
	value, err := encode(r)
	if err != nil {
		return err
	}
	return j.write(r.Disk.Generation, value)
}

// Erase removes a record, if it is there.
func (j *Journal) Erase(generation structs.Generation) error { return j.write(generation, nil) }

func (j *Journal) write(generation structs.Generation, value []byte) error {
	j.mu.Lock()
	if j.next == nil {
		j.next = &batch{values: make(map[structs.Generation][]byte)}
	}
	b := j.next
	b.values[generation] = value
	j.mu.Unlock()

	j.committing.Lock()
	defer j.committing.Unlock()
	if !b.committed {
		j.mu.Lock()
		j.next = nil
		j.mu.Unlock()
		b.committed, b.err = true, j.db.Update(b.apply)
	}
	if b.err != nil {
		return fmt.Errorf("write the journal: %w", b.err)
	}
	return nil
}

func (b *batch) apply(tx *bbolt.Tx) (err error) {
	records := tx.Bucket([]byte(recordsBucket))
	for generation, value := range b.values {
		if value == nil {
			err = errors.Join(err, records.Delete(keyOf(generation)))
		} else {
			err = errors.Join(err, records.Put(keyOf(generation), value))
		}
	}
	return err
}

// Close waits for the commit under way, and closes the file.
func (j *Journal) Close() error { return j.db.Close() }
