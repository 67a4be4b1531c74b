// Package state keeps volumes, disks, claims and nodes in go-memdb, and applies
// commands to them.
//
// A host (the orchestrator that embeds volclaim) needs these names:
//
//   - [NewStore] returns a [Store], and [Store.Apply] gives it each [Entry] of a log.
//   - [Store.Snapshot] returns the state to read, and [Store.Watch] says when a [Topic] changes.
//   - [Snapshot.Volume], [Snapshot.Placement] and [Snapshot.Node] look things up, and
//     [Snapshot.Events] lists what has happened.
//
// A [Snapshot] is the whole state as an immutable value, so readers take no lock
// and never hold up a writer. A command turns one snapshot into the next, or
// fails and leaves no trace. [Snapshot.With] does that to a private copy, which
// is how a scheduler counts the claims of a plan that isn't committed yet. A
// [Store] holds the current snapshot, applies a log to it and wakes watchers.
//
// # Invariants
//
//   - Applying a log is deterministic: nothing depends on a clock, on chance, on
//     the order of a map or on where batches of entries end.
//   - Every claim was admitted by structs.Admit inside its own transaction.
//   - A claim has an allocation and an attachment, and an attachment has a claim.
//   - A registered disk is bound to one volume at most, which keeps it until it ends.
//   - Rows live in memdb tables, except that attachments are kept with their nodes. Counts
//     and orders are derived from the rows in the same transaction, are never stored, and
//     [Snapshot.CheckInvariants] recounts them.
//
// Snapshots and stores are safe for concurrent use. The rows that they return
// are shared, and must not be changed.
//
// A batch of entries shares one memdb transaction at most, on a copy of the database
// that tracks no watches: a [Watch] is by [Topic], and costs nothing until it fires.
//
// The package imports structs, go-memdb and two small leaf libraries; never
// raft, gRPC, HCL or YAML.
package state
