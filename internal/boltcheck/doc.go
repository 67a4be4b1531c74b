// Package boltcheck finds damage in a bbolt file before bbolt meets it.
//
// bbolt has checksums only for its two meta pages, and trusts all else. On a changed
// bit it may panic, loop for ever, skip keys, or hand out a page that is in use at
// some later write. Its own Tx.Check follows the same pointers in a goroutine that
// nobody can recover, so this package reads the pages itself, within bounds.
//
// It checks the structure. The caller checks each key and value, which it is shown.
// The package imports only bbolt.
package boltcheck
