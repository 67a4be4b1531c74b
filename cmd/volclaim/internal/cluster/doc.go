// Package cluster holds the commands that run a cluster's servers and agents, and those
// that set one up and recover it: certs, members, backup, restore and recover.
package cluster
