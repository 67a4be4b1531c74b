// Package localplugin is a CSI plugin that keeps its volumes in a local directory. Bind mounts of directories serve
// file-system volumes, and loop devices on sparse files serve block volumes.
//
// Servers that share a [Config.Root], in one process or in several, act as the nodes of one cloud, and refuse what
// a cloud disk refuses: overlapping calls, a second node beside an exclusive attachment, a step out of order.
//
// # Invariants
//
//   - All state is on disk and is replaced atomically, so a server may be killed at any point. Repeating the call
//     that was cut off, or making its opposite, finishes the job.
//   - No ID leads outside the root, whatever text it holds.
//   - Secrets and mount flags are never stored, logged or quoted in an error.
//   - Nothing is unmounted unless it is the volume that the call names.
//
// The package serves on Linux only, and uses no other public package of this module. docs/local-plugin.md is its manual.
package localplugin
