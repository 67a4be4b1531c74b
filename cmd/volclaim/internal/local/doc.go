// Package local holds what the command runs on this machine: a data directory, the
// connections to plugins, and workloads' processes. For a call without a cluster it
// also makes up the nodes, and runs them with a controller in this process.
package local
