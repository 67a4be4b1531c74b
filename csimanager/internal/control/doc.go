// Package control makes every decision of the controller: given this state, this
// time and these results, which command or call is next?
//
// The caller runs [Core.Step], carries out the actions that it returns, in any order
// and at any pace, and hands their results to a later Step. It also steps when the
// state has changed, after [Core.Note], and at the time that Step asked for.
//
// A row of the state that differs from what is wanted yields a task, such as "create
// this volume". One attempt at a task is a job:
//
//	propose the intent → read the row again → call the plugin → propose the result
//
// A task that has no intent to store proposes a barrier, a command that changes
// nothing. Either way the commit shows that this controller still led after the call's
// deadline was fixed, so a leader that was paused can't act on what it knew before.
//
// # Adding a call
//
// Each kind of call has one file, and expand.go is a short one to copy. The file holds
// the [Op], registers a kind that says which volumes need the call and how it is sent to
// the plugin, and defines the task that plans the call and records its result.
//
// # Invariants
//
// A volume has at most one job, and a node at most one attach for each plugin. No
// job waits out a backoff. Attempts and retry times live in the rows, so a new leader
// carries on from them. A step costs in proportion to the rows that have changed or are
// due, however many others wait; agenda.go says how.
//
// A [Core] and a [Gate] read no clock, start no goroutine, do no I/O and don't depend
// on the order of a map, so equal inputs give equal actions. Neither is safe for
// concurrent use. Only [Request.Send] talks to a plugin. It runs on the plugin's
// machine, with a client that its caller supplies, and the Core never calls it.
//
// Of this module, the package imports structs, state, change, level, limits and retry.
package control
