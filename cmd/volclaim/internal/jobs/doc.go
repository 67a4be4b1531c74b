// Package jobs holds the commands that read users' files. `volclaim place` reserves claims
// for their workloads, and `volclaim run` also mounts the volumes and runs a command.
//
// Both try the files on a private copy of the state first, so bad input changes nothing.
package jobs
