// Package limits states how much one caller may ask at once, and refuses more
// before the memory or the time is spent. docs/limits.md lists the values.
//
// # Invariants
//
//   - A limit is checked before a command is proposed, and never when an entry is
//     applied or a snapshot is read. So a log replays to the same results whatever
//     the limits are today, and a stored row may be beyond them.
//   - Each text, list and map has a limit by default, so a new field needs no code here.
//   - An error names the field and the limit, is short, and shows no secret.
//
// The functions are safe for concurrent use. The package imports structs and the
// standard library.
package limits
