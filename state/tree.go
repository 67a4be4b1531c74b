package state

import (
	"iter"
	"slices"

	"github.com/tidwall/btree"
)

// txnID numbers the transactions that led to a snapshot.
type txnID uint64

// tree is a B-tree that snapshots share. A transaction copies the paths that it
// changes, and nothing else.
type tree[T any] struct {
	items *btree.BTreeG[T]
	owner txnID
}

// A small degree keeps those copies small.
const treeDegree = 8

func newTree[T any](less func(a, b T) bool) tree[T] {
	return tree[T]{items: btree.NewBTreeGOptions(less, btree.Options{Degree: treeDegree, NoLocks: true})}
}

// edit returns a tree that only the transaction e can see.
func (t *tree[T]) edit(e txnID) *btree.BTreeG[T] {
	if t.owner != e {
		// Copy writes to its receiver, which other goroutines are reading.
		header := *t.items
		t.items, t.owner = header.Copy(), e
	}
	return t.items
}

// from yields the items that don't sort before pivot. The loop's body must not
// edit the tree.
func (t *tree[T]) from(pivot T) iter.Seq[T] {
	return func(yield func(T) bool) { t.items.Ascend(pivot, yield) }
}

// first returns the first item that doesn't sort before pivot.
func (t *tree[T]) first(pivot T) (item T, found bool) {
	for item := range t.from(pivot) {
		return item, true
	}
	return item, false
}

func (t *tree[T]) equal(other *tree[T], same func(a, b T) bool) bool {
	return slices.EqualFunc(t.items.Items(), other.items.Items(), same)
}

func identical[T comparable](a, b T) bool { return a == b }
