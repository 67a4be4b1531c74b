package sim

import (
	"container/heap"
	"time"
)

// clock runs events in the order of their times, and then of their making.
type clock struct {
	now    time.Duration
	made   int
	events agenda
}

type event struct {
	at    time.Duration
	order int
	run   func()
}

// firstDay is the Unix time at which every history begins.
const firstDay = 1_800_000_000

func (c *clock) time() time.Time { return time.Unix(firstDay, int64(c.now)) }

func (c *clock) until(t time.Time) time.Duration { return t.Sub(c.time()) }

func (c *clock) after(wait time.Duration, run func()) {
	c.made++
	heap.Push(&c.events, &event{c.now + max(wait, 0), c.made, run})
}

// every calls run after each wait, for as long as it returns true.
func (c *clock) every(wait func() time.Duration, run func() bool) {
	c.after(wait(), func() {
		if run() {
			c.every(wait, run)
		}
	})
}

func (c *clock) step() {
	next := heap.Pop(&c.events).(*event)
	c.now = next.at
	next.run()
}

// alarm is a timer that can be set anew.
type alarm struct{ at time.Time }

// set has ring called at t, in the place of any earlier setting. Zero is never.
func (a *alarm) set(c *clock, t time.Time, ring func()) {
	if t.Equal(a.at) {
		return
	}
	if a.at = t; t.IsZero() {
		return
	}
	c.after(c.until(t), func() {
		if a.at.Equal(t) {
			a.at = time.Time{}
			ring()
		}
	})
}

type agenda []*event

func (a agenda) Len() int      { return len(a) }
func (a agenda) Swap(i, j int) { a[i], a[j] = a[j], a[i] }
func (a *agenda) Push(e any)   { *a = append(*a, e.(*event)) }

func (a agenda) Less(i, j int) bool {
	return a[i].at < a[j].at || a[i].at == a[j].at && a[i].order < a[j].order
}

func (a *agenda) Pop() any {
	last := (*a)[len(*a)-1]
	*a = (*a)[:len(*a)-1]
	return last
}
