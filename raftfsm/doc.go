// Package raftfsm replicates a [state.Store] through a log.
//
// # On the host's own log
//
// Any ordered, durable log serves. The host appends the bytes that a [Proposer]
// gives it, and hands each committed entry of ours to [FSM.Apply] with its index
// and term. Its snapshots hold one section of ours, which [WriteSnapshot] writes
// and [FSM.Restore] reads. [FSM.Raft] does all this for hashicorp/raft.
//
// # On a ready-made log
//
// [Open] runs hashicorp/raft on a directory: alone by default, or with other
// servers over a raft.StreamLayer.
//
// # Invariants
//
//   - Replicas that have applied the same entries write the same snapshot, byte
//     for byte, however the entries were cut into batches.
//   - A proposal keeps its request ID through all retries, and is applied once.
//   - An entry that can't be read stops the FSM. It is never skipped.
//   - Nothing is proposed that needs a higher [structs.Level] than the state has.
//   - A server on an empty directory has no vote until it has caught up.
//   - A restore replaces the whole state or none of it.
//   - A server that can't write to its disk stops, and one that finds part of
//     its log missing doesn't start.
//
// All types are safe for concurrent use. Entries, snapshots and backups hold
// inline secrets unencrypted.
//
// The package imports structs, state, internal/wire and hashicorp/raft with its
// bbolt store; never gRPC, HCL or YAML.
package raftfsm
