package structs

import (
	"maps"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"
)

func TestAttachedSetAgreesWithAMap(t *testing.T) {
	// The list grows to three levels, and shrinks to nothing.
	const volumes = 1500
	random := rand.New(rand.NewPCG(1, 2))
	var set attachedSet
	model := map[Generation]attachmentFacts{}
	agree := func(set attachedSet, model map[Generation]attachmentFacts) {
		t.Helper()
		var listed []Generation
		for a := range set.all {
			listed = append(listed, a.volume)
		}
		if want := slices.Sorted(maps.Keys(model)); !slices.Equal(listed, want) {
			t.Fatalf("the set lists %v, want %v", listed, want)
		}
	}
	for step, i := range slices.Concat(random.Perm(volumes), random.Perm(volumes)) {
		volume, before, modelBefore := Generation(i+1), set, model
		if step%50 == 0 {
			modelBefore = maps.Clone(model)
		}
		if step < volumes {
			model[volume] = attachmentFacts{volume: volume, multiNode: i%2 == 0}
			set = set.with(model[volume])
		} else {
			delete(model, volume)
			set = set.without(volume)
		}
		for _, asked := range []Generation{volume, Generation(random.IntN(volumes) + 1)} {
			if got, want := set.find(asked), model[asked]; (got == nil) != (want.volume == 0) || got != nil && *got != want {
				t.Fatalf("step %d: volume %d is %v, want %v", step, asked, got, want)
			}
		}
		if step%50 == 0 {
			agree(before, modelBefore)
			agree(set, model)
		}
	}
	agree(set, nil)
}

func TestChangeToALongAttachedSetCopiesLittle(t *testing.T) {
	bytesPerRemoval := func(n Generation) uint64 {
		var set attachedSet
		for volume := range n {
			set = set.with(attachmentFacts{volume: volume + 1})
		}
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		for volume := range n {
			set = set.without(volume + 1)
		}
		runtime.ReadMemStats(&after)
		return (after.TotalAlloc - before.TotalAlloc) / uint64(n)
	}
	if few, many := bytesPerRemoval(1000), bytesPerRemoval(10_000); many > 3*few {
		t.Fatalf("a removal allocates %d bytes among 1,000 attachments, and %d among 10,000", few, many)
	}
}
