package state

import (
	"iter"
	"slices"

	"github.com/volclaim/volclaim/structs"
)

// hashMap is a hash table that snapshots share: a trie over the bits of each value's hash. It serves
// the lookups of every step and every check, where a B-tree would compare a dozen keys and copy
// five times as many bytes for a change. Its order differs between processes, so no rule may
// depend on it. The zero value is empty.
//
// Each method takes a hash, and a function that tells the wanted value from others with that
// hash. The function is nil if no two keys have the same hash.
type hashMap[V any] struct{ root *hashNode[V] }

// hashNode has either children or entries. Only the transaction that made it may change it.
type hashNode[V any] struct {
	owner    txnID
	children *[hashFanOut]*hashNode[V]
	entries  []hashEntry[V]
}

type hashEntry[V any] struct {
	hash  uint64
	value V
}

const (
	hashBits   = 4
	hashFanOut = 1 << hashBits
	// A node with more entries hands them on to children.
	maxHashEntries = 32
)

// hashOf is different for each generation, and spreads those that rise in regular steps.
func hashOf(g structs.Generation) uint64 {
	hash := uint64(g) * 0x9e3779b97f4a7c15
	return hash ^ hash>>32
}

// find returns nil if there is no such value. The caller must not change the result.
func (m hashMap[V]) find(hash uint64, is func(*V) bool) *V {
	n := m.root
	for rest := hash; n != nil && n.children != nil; rest >>= hashBits {
		n = n.children[rest%hashFanOut]
	}
	if at := n.position(hash, is); at >= 0 {
		return &n.entries[at].value
	}
	return nil
}

func (n *hashNode[V]) position(hash uint64, is func(*V) bool) int {
	for i := 0; n != nil && i < len(n.entries); i++ {
		if e := &n.entries[i]; e.hash == hash && (is == nil || is(&e.value)) {
			return i
		}
	}
	return -1
}

// edit returns a value that the transaction may change until it next changes the map. If there
// was none, it is a new zero value.
func (m *hashMap[V]) edit(e txnID, hash uint64, is func(*V) bool) *V {
	link := &m.root
	for shift := 0; ; shift += hashBits {
		n := (*link).ownedBy(e)
		if n.children == nil {
			at := n.position(hash, is)
			if at < 0 && (len(n.entries) < maxHashEntries || shift >= 64) {
				at, n = len(n.entries), newLeaf(e, n.entries, []hashEntry[V]{{hash: hash}})
			}
			if *link = n; at >= 0 {
				return &n.entries[at].value
			}
			n = n.split(shift)
		}
		*link, link = n, &n.children[hash>>shift%hashFanOut]
	}
}

func (n *hashNode[V]) ownedBy(e txnID) *hashNode[V] {
	switch {
	case n == nil:
		return &hashNode[V]{owner: e}
	case n.owner == e:
		return n
	case n.children == nil:
		return newLeaf(e, n.entries, nil)
	}
	branch := newBranch[V](e)
	*branch.children = *n.children
	return branch
}

// newLeaf allocates a node together with its entries if they are few, so that they load together.
func newLeaf[V any](e txnID, entries, more []hashEntry[V]) *hashNode[V] {
	const few = 4
	if len(entries)+len(more) > few {
		return &hashNode[V]{owner: e, entries: slices.Concat(entries, more)}
	}
	block := new(struct {
		node    hashNode[V]
		entries [few]hashEntry[V]
	})
	block.node.owner, block.node.entries = e, append(append(block.entries[:0], entries...), more...)
	return &block.node
}

// newBranch allocates a node together with its children's links, so that they load together.
func newBranch[V any](e txnID) *hashNode[V] {
	block := new(struct {
		node     hashNode[V]
		children [hashFanOut]*hashNode[V]
	})
	block.node.owner, block.node.children = e, &block.children
	return &block.node
}

func (n *hashNode[V]) split(shift int) *hashNode[V] {
	branch := newBranch[V](n.owner)
	for _, entry := range n.entries {
		child := &branch.children[entry.hash>>shift%hashFanOut]
		*child = newLeaf(n.owner, (*child).ownedBy(n.owner).entries, []hashEntry[V]{entry})
	}
	return branch
}

func (m *hashMap[V]) delete(e txnID, hash uint64, is func(*V) bool) {
	m.root = m.root.without(e, hash, 0, is)
}

// without returns nil in place of an empty node.
func (n *hashNode[V]) without(e txnID, hash uint64, shift int, is func(*V) bool) *hashNode[V] {
	if n != nil && n.children != nil {
		n = n.ownedBy(e)
		child := &n.children[hash>>shift%hashFanOut]
		if *child = (*child).without(e, hash, shift+hashBits, is); *n.children == [hashFanOut]*hashNode[V]{} {
			return nil
		}
		return n
	}
	switch at := n.position(hash, is); {
	case at < 0:
		return n
	case len(n.entries) == 1:
		return nil
	default:
		return newLeaf(e, n.entries[:at], n.entries[at+1:])
	}
}

func (m hashMap[V]) all() iter.Seq2[uint64, *V] {
	return func(yield func(uint64, *V) bool) { m.root.walk(yield) }
}

func (n *hashNode[V]) walk(yield func(uint64, *V) bool) bool {
	if n == nil {
		return true
	}
	for i := range n.entries {
		if !yield(n.entries[i].hash, &n.entries[i].value) {
			return false
		}
	}
	return n.children == nil || !slices.ContainsFunc(n.children[:], func(child *hashNode[V]) bool { return !child.walk(yield) })
}

// equalHashMaps needs same to tell values with different keys apart.
func equalHashMaps[V any](a, b hashMap[V], same func(a, b *V) bool) bool {
	surplus := 0
	for hash, value := range a.all() {
		if surplus++; b.find(hash, func(other *V) bool { return same(value, other) }) == nil {
			return false
		}
	}
	for range b.all() {
		surplus--
	}
	return surplus == 0
}
