// Package spec reads the files that users have already: Nomad volume files and
// jobs, Kubernetes manifests, and volclaim's own nodes file. [Read] and [Parse]
// recognise each by its content, and return a [Bundle] of [structs] values.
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
