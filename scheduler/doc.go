// Package scheduler says which nodes fit a request, why the others don't, which
// is best, and when to look again.
//
// A host (the orchestrator that embeds volclaim) that leaves the choice of node to it needs these names:
//
//   - [NewPlacer] returns a [Placer], which chooses nodes, commits the claims through a
//     [Proposer], plans again if the state has moved on, and lets requests wait their turn.
//   - [Options] say whether to wait, and hold the host's say: a [Filter], a score, the
//     nodes on offer and a priority.
//
// A host with a scheduler of its own needs these instead:
//
//   - [NewPlan] returns a [Plan]. [Plan.Place] chooses nodes by [Options], and
//     [Plan.Commit] returns the command to propose.
//   - To choose the node yourself, call [Plan.Prepare] once for a request and
//     [Prepared.Check] for each node.
//   - [Prepared.Victims] and [Plan.Preempt] make room, and [Prepared.Headroom] counts what is left.
//   - [Watch] says when a refused request is worth another try.
//
// # Invariants
//
//   - The package holds no rule on sharing. Each verdict comes from structs.Admit,
//     which the state runs again at commit, so a stale plan is refused.
//   - A plan is pure: it has no clock, goroutine or chance, and equal states and
//     requests give equal commands.
//   - A waiting request is judged again after each commit that can lift one of its
//     objections, and nothing polls.
//   - The host's code runs on its caller's goroutine, and under no lock.
//   - Calls share commands, but one whose part is turned down fails alone.
//
// The package builds on structs and state; it never imports raft, gRPC, HCL or YAML.
package scheduler
