// Package admin holds the commands that show or change a state that exists, whether in a
// data directory or a cluster: status, stop, volume, disk, fence, drain, forget and audit.
//
// To add a command that changes the state, give newChange a planner; see volume.go.
package admin
