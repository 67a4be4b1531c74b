// Package journal keeps a node's records in a bbolt file, so that the node can
// adopt or undo its mounts after a crash, without a server.
//
// # Invariants
//
//   - A write that has returned nil is on the disk.
//   - The file is private to its owner, and open in one process at a time.
//   - A file that is damaged, or of a later format, is refused and left as it is.
//
// docs/formats.md gives the format. A Journal is safe for concurrent use. The package
// imports structs, mounter, boltcheck, durable and bbolt.
package journal
