// Package compact encodes the rows of a snapshot in format 2. docs/formats.md gives the bytes.
//
// Rows repeat their fields' names, each other's IDs, and whole values such as a class. So a
// stream defines each of those once, in a record of its own, and from then on gives its number:
//
//   - A shape is the names of the fields that are set in a struct.
//   - An item is a string, a secret, or the encoding of a list, a map or what a pointer points to.
//
// An item is decoded once, so the rows that refer to it share its memory.
//
// # Invariants
//
//   - Equal rows give equal bytes, whatever memory they share. A field that isn't set leaves no
//     trace, so a build that knows more fields writes the same bytes.
//   - A row comes back as it does from package wire, with the same lists and maps nil or empty.
//   - Decoding checks each length before it allocates, never panics, and keeps no part of its input.
//   - With every reference written out, a stream is at most maxExpansion times as long. That
//     bounds the work of whoever walks the decoded rows.
//   - Secrets are kept, not redacted. Never show encoded bytes.
//
// The package imports structs and wire.
package compact
