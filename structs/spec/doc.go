// Package spec reads Nomad volume files and jobs, Kubernetes manifests, and
// volclaim's own nodes file. An orchestrator needs these names:
//
//   - [Read] reads paths, and [Parse] reads each [File] from memory. Both take
//     [Options], and recognise a file by its content.
//   - [Bundle] is the result: the classes, volumes and nodes to register, and the
//     workloads to place.
//   - [Workload] is a Nomad group or a Kubernetes workload. [Workload.Request] gives
//     the placement request of one of its allocations.
//   - [Error] is a file that was refused, [Warning] is something that was skipped,
//     and [Missing] is something that a volume needs and the files lack.
//
// docs/nomad.md and docs/kubernetes.md say which keys are read and what they become.
//
// # Invariants
//
// A call gives a whole bundle or an [*Error] with the file, line and cause.
// Every class, volume, node and request in a bundle passes its Validate method.
// The order of documents decides only the order of the bundle's lists, and
// which of two claims gets a PersistentVolume that matches both.
//
// No error or warning holds a secret, a mount flag or a control character.
// The size and nesting of a file, its YAML aliases and the evaluation of its HCL
// expressions are all bounded. An expression can't reach the disk, the network
// or the environment, and is evaluated only if a field that is read needs it.
//
// Calls are independent, and safe from any goroutine. Of volclaim's packages,
// this one imports only structs.
package spec
