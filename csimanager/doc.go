// Package csimanager drives CSI plugins from a reserved claim to a verified mount,
// and back.
//
//	each host    Plugins      connections to the host's plugins, and their health
//	             Node         stages and publishes the claims on the host
//	             Gate         lets the leader's calls in to the host's controllers
//	the leader   Controller   creates, attaches, detaches, expands, snapshots, deletes
//	anywhere     Audit        compares the state with the nodes and the storage
//
// # Invariants
//
// The workers are level-triggered: they compare what is wanted with what is, so a
// new leader or a restarted node just carries on. Intent is stored before a call,
// and the result after it. A timeout is an unknown result, never a failure. Secrets
// and mount flags reach no log, error or status.
//
// The package reads state and writes through a [Proposer], so it works on any log.
// It doesn't import raft, and no generated CSI type is part of its API.
package csimanager
