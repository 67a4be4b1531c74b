// Package structs holds volclaim's data and the pure rules on it.
//
// An operator declares a [VolumeSpec] or a [Class]. A host asks for volumes
// with a [Request]. [Admit] decides whether the request fits, and a [Refusal]
// says why it doesn't. What is admitted becomes an [Allocation], its [Claim]
// rows and one [Attachment] per volume and node:
//
//	claim        reserved → publishing → published → releasing → gone
//	attachment   wanted → attaching → attached → detaching → gone
//	volume       pending → creating → ready → deleting → gone
//
// Every change to the state is a [Command].
//
// # Invariants
//
// Nothing here reads a clock, starts a goroutine or does I/O, and the package
// imports only the standard library. A row that the state hands out is shared
// and must not be changed, which makes it safe to read from any goroutine.
//
// The json tags name the fields in stored data too, so they never change. JSON
// is for display, since a [Secret] redacts itself there; msgpack is lossless.
package structs
