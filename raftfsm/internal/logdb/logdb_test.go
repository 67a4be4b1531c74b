package logdb

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"reflect"
	"testing"
	"time"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

type store interface {
	FirstIndex() (uint64, error)
	LastIndex() (uint64, error)
	GetLog(uint64, *raft.Log) error
	StoreLogs([]*raft.Log) error
	DeleteRange(from, to uint64) error
	Set(key, value []byte) error
	Get(key []byte) ([]byte, error)
	Close() error
}

// play appends, compacts, truncates and votes, and returns all that the store has answered.
func play(s store) (answers []any) {
	random, next := rand.New(rand.NewPCG(1, 0)), uint64(1)
	someBytes := func() []byte {
		if random.IntN(4) == 0 {
			return nil
		}
		return fmt.Appendf(nil, "%0*d", 1<<random.IntN(18), next)
	}
	for range 200 {
		first, last := must(s.FirstIndex()), must(s.LastIndex())
		key, at := fmt.Append(nil, random.IntN(3)), first+random.Uint64N(last-first+2)
		var log raft.Log
		value, err := s.Get(key)
		answers = append(answers, first, last, string(value), fmt.Sprint(err, s.GetLog(at, &log)), &log)
		switch random.IntN(8) {
		case 0:
			err = s.DeleteRange(0, at)
		case 1:
			err = s.DeleteRange(at, last)
		case 2:
			err = s.Set(key, someBytes())
		default:
			var logs []*raft.Log
			for range random.IntN(20) {
				logs = append(logs, &raft.Log{
					Index: next, Term: random.Uint64(), Type: raft.LogType(random.IntN(6)), Data: someBytes(), Extensions: someBytes(),
					AppendedAt: []time.Time{{}, time.Unix(1.8e9, int64(next))}[random.IntN(2)],
				})
				next++
			}
			err = s.StoreLogs(logs)
		}
		answers = append(answers, err)
	}
	return append(answers, s.Close())
}

func contentOf(t *testing.T, path string) map[string]string {
	db, content := must(bbolt.Open(path, 0o600, nil)), map[string]string{}
	err := db.View(func(tx *bbolt.Tx) error {
		return tx.ForEach(func(name []byte, bucket *bbolt.Bucket) error {
			return bucket.ForEach(func(key, value []byte) error {
				content[fmt.Sprintf("%s/%x", name, key)] = string(value)
				return nil
			})
		})
	})
	if err := errors.Join(err, db.Close()); err != nil || len(content) < 10 {
		t.Fatalf("%s has %d keys: %v", path, len(content), err)
	}
	return content
}

func TestAnswersAndContentAreThoseOfRaftBoltDB(t *testing.T) {
	theirs, ours := filepath.Join(t.TempDir(), "theirs"), filepath.Join(t.TempDir(), "ours")
	want := play(must(raftboltdb.New(raftboltdb.Options{Path: theirs, NoSync: true, MsgpackUseNewTimeFormat: true})))
	for i, got := range play(must(Open(ours, bbolt.Options{NoSync: true}))) {
		if !reflect.DeepEqual(got, want[i]) {
			t.Fatalf("answer %d is %.200s, want %.200s", i, fmt.Sprint(got), fmt.Sprint(want[i]))
		}
	}
	if !maps.Equal(contentOf(t, theirs), contentOf(t, ours)) {
		t.Error("the files hold other keys or values")
	}
}

func TestEntriesFillTheirPages(t *testing.T) {
	db := must(Open(filepath.Join(t.TempDir(), "log"), bbolt.Options{NoSync: true}))
	var logs []*raft.Log
	for i := range uint64(1000) {
		logs = append(logs, &raft.Log{Index: i, Data: make([]byte, 200)})
	}
	var stats bbolt.BucketStats
	err := errors.Join(db.StoreLogs(logs), db.bolt.View(func(tx *bbolt.Tx) error {
		stats = entries(tx).Stats()
		return nil
	}), db.Close())
	if err != nil || stats.LeafInuse < stats.LeafAlloc*8/10 {
		t.Errorf("%d of %d bytes are in use: %v", stats.LeafInuse, stats.LeafAlloc, err)
	}
}
