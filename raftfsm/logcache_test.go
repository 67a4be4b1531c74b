package raftfsm

import (
	"math/rand/v2"
	"testing"

	"github.com/hashicorp/raft"
)

func TestLogCacheAgreesWithItsStoreAndStaysWithinItsLimits(t *testing.T) {
	random, data, store := rand.New(rand.NewPCG(1, 1)), make([]byte, 2*cacheBytes), raft.NewInmemStore()
	cache := &logCache{LogStore: store}
	var last uint64
	for step := range uint64(20000) {
		size := random.IntN(100)
		switch n := random.IntN(2000); {
		case n == 0:
			last += 5
		case n == 1 && last > 3:
			check(t, cache.DeleteRange(last-2, last))
			last -= 3
		case n == 2:
			check(t, cache.DeleteRange(0, last-min(last, 4)))
		case n < 300 && step > 10000:
			size = random.IntN(len(data))
		}
		last++
		check(t, cache.StoreLog(&raft.Log{Index: last, Term: step, Data: data[:size]}))
		var held int64
		for _, log := range cache.entries {
			held += entryBytes(log)
		}
		if cache.find(last) == nil || len(cache.entries) > cacheEntries || held > max(cacheBytes, int64(size)) {
			t.Fatalf("step %d: the cache holds %d entries of %d bytes", step, len(cache.entries), held)
		}
		for index := last - min(last, 8); index <= last+3; index++ {
			var got, want raft.Log
			if (cache.GetLog(index, &got) == nil) != (store.GetLog(index, &want) == nil) || got.Term != want.Term {
				t.Fatalf("step %d: entry %d is that of step %d, want %d", step, index, got.Term, want.Term)
			}
		}
	}
}
