// Package volclaim gives a cluster scheduler correct CSI volumes. It wires the module's
// other packages together, for an orchestrator that wants one import.
//
// Most orchestrators need only these:
//
//   - [Open] starts a server from a [Config]: alone on a directory, or with a [Network]
//     as one of three or five.
//   - [Cluster.RegisterVolume] adds a volume, and [Cluster.Propose] makes any other change.
//   - [Cluster.Place] chooses a node for a workload and reserves its volumes.
//   - [Cluster.Attend] lets the leader call the plugins of a [csimanager.Node], which
//     mounts the volumes.
//   - [Cluster.Release] gives the volumes up once the workload has exited.
//   - [Cluster.Snapshot] reads the state, and [Cluster.Query] answers an operator's questions.
//
// An orchestrator that has a log of its own uses packages state, scheduler, raftfsm/replica
// and csimanager directly.
//
// # Invariants
//
//   - Every method works on every server. Writes go to the leader, and return once
//     they are committed and this server has applied them.
//   - [Cluster.Snapshot] and a refusal reflect all that any server had acknowledged
//     before the call.
//   - The placer's queue and the controller run on the leader alone. What they
//     decide in one term is never forwarded to the leader of another.
package volclaim
