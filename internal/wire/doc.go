// Package wire is the one binary encoding of what volclaim stores or sends: the
// log, snapshots in format 1, the node's journal and the transport's messages.
//
// # Invariants
//
//   - Values are msgpack, and a field's name is its json tag, so renaming a Go
//     field changes nothing. A command's name comes from a fixed table.
//   - Secrets are kept, not redacted. Never show encoded bytes.
//   - Equal values give equal bytes: fields and map keys are sorted.
//   - Decoding checks each length against the input before it allocates, never
//     panics, and returns values that share no memory with the input.
//
// The functions are safe for concurrent use. The package imports structs, limits and
// go-msgpack; never raft.
package wire
