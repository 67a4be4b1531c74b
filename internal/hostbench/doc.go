// Package hostbench measures volclaim as a host scheduler uses it: through the
// exported API, with random IDs, and with raft snapshots on. It holds only benchmarks.
//
// "make bench-compare" copies this folder into the last release and runs it there too.
// So a file may use only what that release has, unless its name ends in _new_test.go,
// which the copy leaves out. docs/performance.md describes the method.
package hostbench
