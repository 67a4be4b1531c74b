// Package raftfsm replicates a [state.Store] through a log.
//
// On an orchestrator's own log, which may be any that is ordered and durable:
//
//   - [New] returns an [FSM] for a store.
//   - [FSM.Proposer] turns commands into bytes for the log, and waits for their results.
//   - [FSM.Apply] takes each committed [Entry] of volclaim's.
//   - [WriteSnapshot] writes volclaim's section of a raft snapshot, and [FSM.Restore] reads it.
//   - [FSM.Raft] does the last two steps for hashicorp/raft.
//
// For a ready-made log, [Open] runs hashicorp/raft on a directory, and returns a
// [Server]. Package volclaim does that, so its users need only [Peer] from here.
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
// The package imports structs, state and hashicorp/raft with its bbolt store,
// and never gRPC, HCL or YAML.
package raftfsm
