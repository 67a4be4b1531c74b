// Package volclaim gives a cluster scheduler correct CSI volumes. It wires the
// module's other packages together, for hosts that want one import.
//
// [Open] starts a replicated, durable store of volumes and claims with its placer
// and its CSI controller. By default that is one server on a local directory; with
// a [Network] it is one of three or five. The host registers volumes, asks
// [Cluster.Place] where a workload may run, has a [csimanager.Node] mount its
// volumes there, and calls [Cluster.Release] once the workload has exited.
//
// A host that has a log of its own uses packages state, scheduler, raftfsm and
// csimanager directly.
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
