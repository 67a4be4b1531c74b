// Package structs holds volclaim's data and the rules that decide which claims may be
// granted. Here, as in all of volclaim, the host is the orchestrator that embeds the
// library, and a node is one of its machines.
//
// A host needs these names, and can look the others up when it meets them:
//
//   - [VolumeSpec] declares a volume, and [Capability] a way to use it.
//   - [RegisterVolumes] stores specs. Like every change to the state, it is a [Command].
//   - [NodeReport] says which CSI plugins a node runs.
//   - [Request] asks for volumes on behalf of an [Owner], the host's allocation.
//   - [Placement] is what an admitted request gets, and [Refusal] says why another didn't.
//   - [Release] gives an owner's claims up.
//   - [ErrorKind] classifies all other errors.
//
// An admitted request becomes an [Allocation], a [Claim] for each volume that it asked
// for, and one [Attachment] for each volume and node. They go through these states:
//
//	claim        reserved → publishing → published → releasing → gone
//	attachment   wanted → attaching → attached → detaching → gone
//	volume       pending → creating → ready → deleting → gone
//
// The commands whose names start with Begin, Finish or Fail record these steps. Package
// csimanager proposes them, so a host that uses it never does.
//
// To read the rules, start with the sharing rule in sharing.go. Then admit.go has the
// checks that depend on the volumes, check.go those that depend on the node, and
// cause.go the words of each refusal.
//
// # Invariants
//
// Nothing here reads a clock, starts a goroutine or does I/O, and the package
// links nothing beyond the standard library. A row that the state hands out is
// shared and must not be changed, which makes it safe to read from any goroutine.
//
// The json tags name the fields in stored data too, so they never change. JSON
// is for display, since a [Secret] redacts itself there; msgpack is lossless.
package structs
