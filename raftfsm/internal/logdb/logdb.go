// Package logdb keeps raft's log, term and vote in a bbolt file, in the format of raft-boltdb.
//
// That library builds a new encoder for each entry, and leaves each page of the log half empty,
// so that twice as many are written. It has no option for either, and doesn't give out its database.
// The tests hold both to the same content, since older builds open the file with it.
package logdb

import (
	"bytes"
	"encoding/binary"
	"errors"

	"github.com/hashicorp/go-msgpack/v2/codec"
	"github.com/hashicorp/raft"
	"go.etcd.io/bbolt"
)

// The file's buckets. An entry's key is its index in 8 bytes, and its value is a [raft.Log] in msgpack.
const (
	EntriesBucket = "logs"
	VoteBucket    = "conf"
)

// ErrKeyNotFound is for a key that was never set. Raft knows it by its text.
var ErrKeyNotFound = errors.New("not found")

// A handle caches what it learns about types, so all calls share this one.
var handle = &codec.MsgpackHandle{}

// entryOverhead is more than an entry's encoding adds to its data and extensions.
const entryOverhead = 96

// DB is an open file. It is safe for concurrent use.
type DB struct{ bolt *bbolt.DB }

// Open makes the file and its buckets if need be, unless the options say that it is only read.
func Open(path string, options bbolt.Options) (*DB, error) {
	bolt, err := bbolt.Open(path, 0o600, &options)
	if err != nil {
		return nil, err
	}
	db := &DB{bolt}
	if options.ReadOnly {
		return db, nil
	}
	err = db.transact(true, func(tx *bbolt.Tx) error {
		_, entriesErr := tx.CreateBucketIfNotExists([]byte(EntriesBucket))
		_, voteErr := tx.CreateBucketIfNotExists([]byte(VoteBucket))
		return errors.Join(entriesErr, voteErr)
	})
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return db, nil
}

// Close releases the file.
func (db *DB) Close() error { return db.bolt.Close() }

// Sync is for a file that was opened with NoSync.
func (db *DB) Sync() error { return db.bolt.Sync() }

// transact differs from bbolt's Update in that it reads no page to undo a panic, which a damaged page has caused.
func (db *DB) transact(writes bool, use func(*bbolt.Tx) error) error {
	tx, err := db.bolt.Begin(writes)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }() // It fails only after a commit.
	if err := use(tx); err != nil || !writes {
		return err
	}
	return tx.Commit()
}

func entries(tx *bbolt.Tx) *bbolt.Bucket { return tx.Bucket([]byte(EntriesBucket)) }

func keyOf(index uint64) []byte { return binary.BigEndian.AppendUint64(make([]byte, 0, 8), index) }

// FirstIndex returns 0 for an empty log.
func (db *DB) FirstIndex() (uint64, error) { return db.index((*bbolt.Cursor).First) }

// LastIndex returns 0 for an empty log.
func (db *DB) LastIndex() (uint64, error) { return db.index((*bbolt.Cursor).Last) }

func (db *DB) index(find func(*bbolt.Cursor) (key, value []byte)) (index uint64, err error) {
	err = db.transact(false, func(tx *bbolt.Tx) error {
		if key, _ := find(entries(tx).Cursor()); key != nil {
			index = binary.BigEndian.Uint64(key)
		}
		return nil
	})
	return index, err
}

// GetLog fails with [raft.ErrLogNotFound] for an index that the log lacks.
func (db *DB) GetLog(index uint64, log *raft.Log) error {
	return db.transact(false, func(tx *bbolt.Tx) error {
		value := entries(tx).Get(keyOf(index))
		if value == nil {
			return raft.ErrLogNotFound
		}
		// From a reader, the decoder keeps no part of the page, which lasts only as long as the transaction.
		return codec.NewDecoder(bytes.NewReader(value), handle).Decode(log)
	})
}

// StoreLogs writes entries in one transaction.
func (db *DB) StoreLogs(logs []*raft.Log) error {
	size := 0
	for _, log := range logs {
		size += len(log.Data) + len(log.Extensions) + entryOverhead
	}
	return db.transact(true, func(tx *bbolt.Tx) error {
		bucket := entries(tx)
		bucket.FillPercent = 1 // No entry is ever put between two others.
		// bbolt keeps each value until the commit, so each gets its own part of the room.
		room := make([]byte, size)
		var value []byte
		encoder := codec.NewEncoderBytes(&value, handle)
		for _, log := range logs {
			value = room[:0]
			encoder.ResetBytes(&value)
			if err := encoder.Encode(log); err != nil {
				return err
			}
			if err := bucket.Put(keyOf(log.Index), value); err != nil {
				return err
			}
			room = room[min(len(value), len(room)):]
		}
		return nil
	})
}

// DeleteRange drops the entries from one index up to and including another.
func (db *DB) DeleteRange(from, to uint64) error {
	return db.transact(true, func(tx *bbolt.Tx) error {
		cursor := entries(tx).Cursor()
		for key, _ := cursor.Seek(keyOf(from)); key != nil && binary.BigEndian.Uint64(key) <= to; key, _ = cursor.Next() {
			if err := cursor.Delete(); err != nil {
				return err
			}
		}
		return nil
	})
}

// Set stores a value beside the term and the vote.
func (db *DB) Set(key, value []byte) error {
	return db.transact(true, func(tx *bbolt.Tx) error { return tx.Bucket([]byte(VoteBucket)).Put(key, value) })
}

// Get returns what [DB.Set] has stored, or [ErrKeyNotFound].
func (db *DB) Get(key []byte) (value []byte, err error) {
	err = db.transact(false, func(tx *bbolt.Tx) error {
		stored := tx.Bucket([]byte(VoteBucket)).Get(key)
		if stored == nil {
			return ErrKeyNotFound
		}
		value = append(value, stored...)
		return nil
	})
	return value, err
}
