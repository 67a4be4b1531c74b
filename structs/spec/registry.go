package spec

import "reflect"

// registry remembers what has been declared under each name, and where. The same
// object often comes twice, from a file and from its directory, so only a
// declaration that differs is an error.
type registry[K comparable, V any] struct {
	byKey map[K]declaration[V]
	// keys are in the order given.
	keys []K
}

type declaration[V any] struct {
	at    Position
	value V
}

func (r *registry[K, V]) has(key K) bool {
	_, ok := r.byKey[key]
	return ok
}

// update lets change complete each object, in the order given.
func (r *registry[K, V]) update(change func(Position, *V)) {
	for _, key := range r.keys {
		declared := r.byKey[key]
		change(declared.at, &declared.value)
		r.byKey[key] = declared
	}
}

// add reports whether the key is new. In a message, the argument what names the object.
func (r *registry[K, V]) add(l *loader, at Position, what string, key K, value V) bool {
	first, repeated := r.byKey[key]
	switch {
	case l.failed():
		return false
	case !repeated:
		if r.byKey == nil {
			r.byKey = map[K]declaration[V]{}
		}
		r.byKey[key], r.keys = declaration[V]{at, value}, append(r.keys, key)
	case !reflect.DeepEqual(first.value, value):
		l.failf(at, "%s is declared twice, and differs from the one at %s", what, first.at)
	}
	return !repeated
}
