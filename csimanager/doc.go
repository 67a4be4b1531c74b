// Package csimanager drives CSI plugins from a reserved claim to a verified mount,
// and back.
//
// A host (the orchestrator that embeds volclaim) that doesn't use volclaim.Open needs these names:
//
//	on each machine   Plugins        connects to the machine's plugins, and watches their health
//	                  PluginConfig   names one plugin and its socket
//	                  Node           stages and publishes the claims on the machine
//	                  Mount          says where a workload finds a claim
//	                  Gate           lets the leader's calls in to the machine's controllers
//	on the leader     Controller     creates, attaches, detaches, expands, snapshots and deletes
//	between them      Link           carries a node's commands and views
//	                  Gates          carries the leader's calls to the gates
//	                  Proposer       writes a command to the log
//	anywhere          Audit          compares the state with the nodes and the storage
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
