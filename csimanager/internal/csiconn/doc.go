// Package csiconn is the gRPC client for one CSI plugin on a Unix socket.
//
// It learns what the plugin is and can do, converts between volclaim's types and
// CSI's, and says what an error means for the caller. It never repeats a call
// that the plugin has seen.
//
// # Invariants
//
// Every call passes one interceptor, so no error that leaves this package holds a
// secret or mount flag of its request, and no call escapes the metrics or the trace.
// A [Conn] is safe for concurrent use, and reconnects by itself.
//
// Of this module, the package imports structs, control, limits and wire.
package csiconn
