// Package scheduler says which nodes fit a request, why the others don't, which
// is best, and when to look again.
//
// A [Placer] does the whole job: it chooses nodes, commits the claims, plans
// again if the state has moved on, and lets requests wait their turn.
//
// A host with a scheduler of its own uses a [Plan] instead. It calls
// [Plan.Prepare] once for a request and [Prepared.Check] for each node, adds the
// request on the node that it likes, and commits [Plan.Commands]. [Watch] tells
// it when a refused request is worth another try.
//
// # Invariants
//
//   - The package holds no rule on sharing. Each verdict comes from structs.Admit,
//     which the state runs again at commit, so a stale plan is refused.
//   - A plan is pure: it has no clock, goroutine or chance, and equal states and
//     requests give equal commands.
//   - A waiting request is judged again after each commit that can lift one of its
//     objections, and nothing polls.
//   - Calls share commands, but one whose part is turned down fails alone.
//
// The package builds on structs, state and limits; it never imports raft, gRPC, HCL or YAML.
package scheduler
