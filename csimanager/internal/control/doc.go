// Package control makes every decision of the controller: given this state, this
// time and these results, which command or call is next?
//
// A driver calls [Core.Step], carries out the actions that it returns, in any order
// and at any pace, and hands their results to a later Step. It also steps when the
// state has changed, and at the time that Step asked for.
//
// One attempt at a row's next step is a job:
//
//	propose the intent → read the row again → call the plugin → propose the result
//
// A step that has no intent to store proposes a barrier. Either way the commit shows
// that this controller still led after the call's deadline was fixed, so a leader
// that was paused can't act on what it knew before.
//
// # Invariants
//
// A volume has at most one job, and a node at most one attach for each plugin. No
// job waits out a backoff. Attempts and retry times live in the rows, so a new leader
// carries on from them. A step costs in proportion to the unsettled rows.
//
// Nothing here reads a clock, starts a goroutine, does I/O or depends on the order
// of a map: equal inputs give equal actions. Nothing is safe for concurrent use. Of
// this module, the package imports structs, state and limits.
package control
