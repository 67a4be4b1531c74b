package boltcheck

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

const testPageSize = 1024

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, path string) *bbolt.DB {
	t.Helper()
	db, err := bbolt.Open(path, 0o600, &bbolt.Options{PageSize: testPageSize, NoSync: true, NoGrowSync: true})
	check(t, err)
	return db
}

// content has each value under its bucket's name and its key.
type content map[[2]string]string

func contentOf(path string) (content, error) {
	found := content{}
	return found, File(path, time.Nanosecond, func(bucket string, key, value []byte) error {
		if key != nil {
			found[[2]string{bucket, string(key)}] = string(value)
		}
		return nil
	})
}

// change commits a run of puts or of deletes in one bucket, and makes them in want too.
func change(t *testing.T, path string, random *rand.Rand, want content) {
	t.Helper()
	db := open(t, path)
	name := []string{"large", "large", "small"}[random.IntN(3)]
	first, count, deleting := random.Uint64N(1000), random.Uint64N(400), random.IntN(5) < 2
	if name == "small" {
		first, count = first%4, count%5
	}
	check(t, db.Update(func(tx *bbolt.Tx) error {
		bucket, err := tx.CreateBucketIfNotExists([]byte(name))
		for i := first; i < first+count && err == nil; i++ {
			key, size := binary.BigEndian.AppendUint64(nil, i), random.IntN(40)
			if name == "large" && random.IntN(100) == 0 {
				size = random.IntN(3 * testPageSize)
			}
			if deleting {
				delete(want, [2]string{name, string(key)})
				err = bucket.Delete(key)
			} else {
				value := bytes.Repeat([]byte{byte(i)}, size)
				want[[2]string{name, string(key)}] = string(value)
				err = bucket.Put(key, value)
			}
		}
		return err
	}))
	check(t, db.Close())
}

func TestEveryFileThatBboltWritesIsSoundAndShownWhole(t *testing.T) {
	for seed := range uint64(10) {
		path, random, want := filepath.Join(t.TempDir(), "db"), rand.New(rand.NewPCG(seed, 0)), content{}
		for step := range 100 {
			change(t, path, random, want)
			if got, err := contentOf(path); err != nil || !maps.Equal(got, want) {
				t.Fatalf("seed %d, step %d: got %d keys and %v, want %d keys", seed, step, len(got), err, len(want))
			}
		}
	}
}

func TestFreelistOfMoreThan65535PagesIsSound(t *testing.T) {
	path := filepath.Join(t.TempDir(), "db")
	db := open(t, path)
	check(t, db.Update(func(tx *bbolt.Tx) error {
		bucket, err := tx.CreateBucket([]byte("large"))
		if err != nil {
			return err
		}
		return bucket.Put([]byte("key"), make([]byte, longFreelist*testPageSize))
	}))
	check(t, db.Update(func(tx *bbolt.Tx) error { return tx.DeleteBucket([]byte("large")) }))
	check(t, db.Close())
	_, err := contentOf(path)
	check(t, err)
}

func TestFlippedBitIsFoundOrLeavesAFileThatBboltCanUse(t *testing.T) {
	path, random, want := filepath.Join(t.TempDir(), "db"), rand.New(rand.NewPCG(1, 0)), content{}
	for range 12 {
		change(t, path, random, want)
	}
	whole, err := os.ReadFile(path)
	check(t, err)
	found := 0
	for range 1500 {
		// A page's header and first elements hold most of the structure.
		at, bit := random.IntN(len(whole)/testPageSize)*testPageSize+random.IntN(96), random.IntN(8)
		flipped := bytes.Clone(whole)
		flipped[at] ^= 1 << bit
		check(t, os.WriteFile(path, flipped, 0o600))
		got, err := contentOf(path)
		if _, damaged := errors.AsType[*Damage](err); damaged {
			found++
			continue
		}
		check(t, err)
		if len(got) != len(want) {
			t.Fatalf("byte %d, bit %d: %d keys are left of %d", at, bit, len(got), len(want))
		}
		db := open(t, path)
		check(t, db.Update(func(tx *bbolt.Tx) (err error) {
			for key, value := range got {
				bucket := tx.Bucket([]byte(key[0]))
				if string(bucket.Get([]byte(key[1]))) != value {
					return fmt.Errorf("byte %d, bit %d: bbolt reads another value for %q", at, bit, key)
				}
				err = errors.Join(err, bucket.Delete([]byte(key[1])))
			}
			return err
		}))
		check(t, db.Close())
	}
	if found < 100 {
		t.Errorf("only %d flips were found", found)
	}
}

func TestOneBadMetaPageIsToldFromOtherDamage(t *testing.T) {
	path := filepath.Join(t.TempDir(), "db")
	change(t, path, rand.New(rand.NewPCG(1, 0)), content{})
	data, err := os.ReadFile(path)
	check(t, err)
	for page, want := range []bool{true, false} {
		data[page*testPageSize+headerBytes+metaTransaction] ^= 1
		check(t, os.WriteFile(path, data, 0o600))
		_, err := contentOf(path)
		if damage, ok := errors.AsType[*Damage](err); !ok || damage.OneMetaPage != want {
			t.Errorf("with %d bad meta pages, got %#v", page+1, err)
		}
	}
}

func TestFileWithAWriterIsNotCalledDamaged(t *testing.T) {
	path := filepath.Join(t.TempDir(), "db")
	defer open(t, path).Close()
	if _, err := contentOf(path); !errors.Is(err, bolterrors.ErrTimeout) {
		t.Errorf("got %v", err)
	}
}

func TestFileCutWhileOpenFailsEachCallAndHangsNone(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows can't cut a mapped file")
	}
	path := filepath.Join(t.TempDir(), "db")
	db := open(t, path)
	check(t, os.Truncate(path, 0))
	var guard Guard
	write := func() error { return db.Update(func(*bbolt.Tx) error { return nil }) }
	for i, err := range []error{guard.Do(write), guard.Do(write), guard.Close(db)} {
		if _, damaged := errors.AsType[*Damage](err); !damaged {
			t.Errorf("call %d gave %v", i, err)
		}
	}
}
