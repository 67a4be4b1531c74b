// Package target opens the state that a command works on, which is a data directory
// (--data-dir) or a cluster (--address), and gives both one interface.
package target
