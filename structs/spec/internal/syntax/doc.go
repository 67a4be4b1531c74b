// Package syntax turns HCL 1, HCL 2, JSON and YAML into one tree, so that a
// reader of volumes or jobs is written once for all of them.
//
// [Parse] gives a [File], whose [Value] methods walk the tree. They return no
// errors: the file keeps the first problem, and later calls give zero values.
//
// # Invariants
//
// Limits are checked before a parser could exhaust the stack or the memory. An
// HCL expression is evaluated only when its value is asked for, on a budget. The
// parsers' own messages quote the source, so none is passed on unless it is known
// to be fixed text. A file is not safe for concurrent use.
//
// The package imports nothing of volclaim's.
package syntax
