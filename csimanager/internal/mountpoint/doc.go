// Package mountpoint looks at mounts from the host's side, where the workload will
// see them, and removes the directories that they leave.
//
// # Invariants
//
//   - Nothing that is mounted or holds data is removed, and only Unmount unmounts.
//   - A call that touches a mounted file system returns when its context ends, even
//     if the file system hangs. The system call can't be recalled, so its goroutine
//     stays until the kernel lets it go; there is at most one for a path.
//
// Paths are absolute and free of symbolic links, as in the mount table. A Table is
// safe for concurrent use. It works only on Linux; see [Supported]. The package
// imports structs, mounter, mountinfo and x/sys.
package mountpoint
