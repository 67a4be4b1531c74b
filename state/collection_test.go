package state

import (
	"cmp"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestSortedEqualsASortedSliceAndKeepsOldVersions(t *testing.T) {
	type item struct{ key, value int }
	at := func(key int) place[item] { return func(e item) int { return cmp.Compare(e.key, key) } }
	random := rand.New(rand.NewPCG(1, 1))
	var model []item
	for key := range 300 {
		model = append(model, item{3 * key, 0})
	}
	set := sortedOf(slices.Clone(model))
	for step := range 12_000 {
		old, oldModel := set, slices.Clone(model)
		// It grows to three levels, and then empties.
		next, keep := item{random.IntN(1000), step}, step < 6000 && random.IntN(4) > 0
		if step > 10_000 && len(model) > 0 {
			next.key = model[random.IntN(len(model))].key
		}
		set = set.keepIf(keep, at(next.key), next)
		if model = slices.DeleteFunc(model, func(e item) bool { return e.key == next.key }); keep {
			model = append(model, next)
			slices.SortFunc(model, func(a, b item) int { return cmp.Compare(a.key, b.key) })
		}
		key := random.IntN(1000)
		first, has := slices.BinarySearchFunc(model, key, func(e item, key int) int { return cmp.Compare(e.key, key) })
		if got, found := set.find(at(key)); found != has || has && got != model[first] {
			t.Fatalf("step %d: key %d gave %v, %t", step, key, got, found)
		}
		if !slices.Equal(slices.Collect(set.from(at(key))), model[first:]) || !slices.Equal(slices.Collect(old.all()), oldModel) {
			t.Fatalf("step %d: the items from %d, or those of the old version, are wrong", step, key)
		}
	}
	if !set.empty() {
		t.Error("the set isn't empty at the end")
	}
}

func TestHashMapEqualsAMapAndKeepsOldVersions(t *testing.T) {
	type item struct{ key, value int }
	for name, hash := range map[string]func(int) uint64{
		"spread":    func(key int) uint64 { return uint64(key) * 0x9e3779b97f4a7c15 },
		"colliding": func(key int) uint64 { return uint64(key%3) << 62 },
	} {
		contents := func(m hashMap[item]) map[int]int {
			found := make(map[int]int)
			for _, e := range m.all() {
				found[e.key] = e.value
			}
			return found
		}
		random, m, model := rand.New(rand.NewPCG(1, 1)), hashMap[item]{}, make(map[int]int)
		for e := txnID(1); e < 400; e++ {
			old, oldModel := m, maps.Clone(model)
			for range random.IntN(20) {
				key := random.IntN(300)
				is := func(i *item) bool { return i.key == key }
				if value, has := model[key]; (m.find(hash(key), is) != nil) != has || has && m.find(hash(key), is).value != value {
					t.Fatalf("%s, transaction %d: key %d is wrong", name, e, key)
				}
				if e < 200 && random.IntN(4) > 0 {
					model[key] = random.Int()
					*m.edit(e, hash(key), is) = item{key, model[key]}
				} else {
					delete(model, key)
					m.delete(e, hash(key), is)
				}
			}
			same := equalHashMaps(m, old, func(a, b *item) bool { return *a == *b })
			if !maps.Equal(contents(m), model) || !maps.Equal(contents(old), oldModel) || same != maps.Equal(model, oldModel) {
				t.Fatalf("%s, transaction %d: the map or its old version is wrong", name, e)
			}
		}
	}
}

func TestWindowKeepsItsLatestItemsApartFromADetachedCopy(t *testing.T) {
	const length = 300
	var w window[int]
	for i := range 1000 {
		old, fork := w, w.detached()
		w.add(i)
		fork.add(-1)
		if dropped := w.shortenTo(length); (dropped != nil) != (i >= length) || dropped != nil && *dropped != i-length {
			t.Fatalf("item %d made room by dropping %v", i, dropped)
		}
		for end, version := range map[int]window[int]{i: old, i + 1: w} {
			want := max(end-length, 0)
			for item := range version.from(0) {
				if want++; *item != want-1 {
					t.Fatalf("the window up to %d has %d in place of %d", end, *item, want-1)
				}
			}
			if want != end {
				t.Fatalf("the window up to %d ends at %d", end, want)
			}
		}
	}
}
