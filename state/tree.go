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
//
// It hides the B-tree's type and has no methods, for the sake of build times. The compiler
// instantiates each generic type that a [Snapshot] leads to, with all its methods, in every
// package that names a Snapshot. For these trees that took ten seconds a package.
type tree[T any] struct{ root *treeRoot }

// treeRoot is behind a pointer, because each commit copies the [Snapshot] with all its trees.
type treeRoot struct {
	// items is a *btree.BTreeG[T].
	items any
	owner txnID
}

// A small degree keeps those copies small.
const treeDegree = 8

func newTree[T any](less func(a, b T) bool) tree[T] {
	return tree[T]{&treeRoot{items: btree.NewBTreeGOptions(less, btree.Options{Degree: treeDegree, NoLocks: true})}}
}

// readTree returns a tree that must not be changed.
func readTree[T any](t tree[T]) *btree.BTreeG[T] { return t.root.items.(*btree.BTreeG[T]) }

// editTree returns a tree that only the transaction e can see.
func editTree[T any](t *tree[T], e txnID) *btree.BTreeG[T] {
	if t.root.owner != e {
		// Copy writes to its receiver, which other goroutines are reading.
		header := *readTree(*t)
		t.root = &treeRoot{header.Copy(), e}
	}
	return readTree(*t)
}

// itemsFrom yields the items that don't sort before pivot. The loop's body must not
// edit the tree.
func itemsFrom[T any](t *tree[T], pivot T) iter.Seq[T] {
	return func(yield func(T) bool) { readTree(*t).Ascend(pivot, yield) }
}

// firstFrom returns the first item that doesn't sort before pivot.
func firstFrom[T any](t *tree[T], pivot T) (item T, found bool) {
	for item := range itemsFrom(t, pivot) {
		return item, true
	}
	return item, false
}

func equalTrees[T any](a, b tree[T], same func(a, b T) bool) bool {
	return slices.EqualFunc(readTree(a).Items(), readTree(b).Items(), same)
}

func identical[T comparable](a, b T) bool { return a == b }
