package scheduler_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/volclaim/volclaim/internal/private"
	"github.com/volclaim/volclaim/scheduler"
	"github.com/volclaim/volclaim/structs"
)

// naiveQueue takes a placer through a history beside a queue that tries every waiter, in
// order, after every command.
type naiveQueue struct {
	*rand.Rand
	t           *testing.T
	real, naive *cluster
	waiting     []naiveWaiter
	placed      []structs.OwnerID
	owners      int
}

type naiveWaiter struct {
	*waiter
	request structs.Request
	options scheduler.Options
}

func (q *naiveQueue) do(command structs.Command) {
	_, err := q.naive.Propose(context.Background(), command)
	if _, realErr := q.real.Propose(context.Background(), command); (err == nil) != (realErr == nil) {
		q.t.Fatalf("%T: got %v, want %v", command, realErr, err)
	}
}

func (q *naiveQueue) register(id structs.VolumeID, mode structs.AccessMode) {
	spec := volume(id, mode)
	if q.IntN(4) == 0 {
		spec.Topologies = []structs.Topology{{"zone": []string{"a", "b"}[q.IntN(2)]}}
	}
	if mode == structs.MultiNodeMultiWriter {
		spec.MaxWriters = structs.AtMost(2)
	}
	q.do(&structs.RegisterVolumes{Volumes: []structs.VolumeSpec{spec}})
}

func (q *naiveQueue) arrive() {
	q.owners++
	own, shared := structs.VolumeID(fmt.Sprint("own-", q.owners)), structs.VolumeID(fmt.Sprint("shared-", q.IntN(3)))
	q.register(own, structs.SingleNodeWriter)
	sources := [][]structs.VolumeID{{own}, {own}, {shared}, {shared}, {"single"}, {own, "single"}, {shared, own}}[q.IntN(7)]
	w := naiveWaiter{request: replica("job", q.owners, sources...), options: scheduler.Options{Wait: scheduler.WaitUntilFits, Priority: q.IntN(5) / 4}}
	switch q.IntN(8) {
	case 0:
		w.options.Filter = func(_ *structs.Request, node *structs.NodeFacts) bool { return node.Node().ID != "node-1" }
	case 1:
		w.options.Nodes = []structs.NodeID{"node-1"}
	case 2:
		w.request = reading(w.request)
	}
	w.waiter = q.real.start(q.t, w.request, w.options)
	q.waiting = append(q.waiting, w)
	slices.SortStableFunc(q.waiting, func(a, b naiveWaiter) int { return cmp.Compare(b.options.Priority, a.options.Priority) })
}

func (q *naiveQueue) step() {
	switch kind := q.IntN(20); {
	case kind < 10 || len(q.waiting) == 0:
		q.arrive()
	case kind < 16 && len(q.placed) > 0:
		at := q.IntN(len(q.placed))
		end := min(at+1+q.IntN(2), len(q.placed))
		q.do(&structs.Release{Owners: slices.Clone(q.placed[at:end])})
		q.placed = slices.Delete(q.placed, at, end)
	case kind == 16:
		at := q.IntN(len(q.waiting))
		q.waiting[at].cancel()
		q.waiting = slices.Delete(q.waiting, at, at+1)
	case kind == 17:
		q.do(&structs.ReportNodes{Nodes: []structs.NodeReport{node("node-2", "b", 1+q.IntN(3))}})
	default:
		q.register(structs.VolumeID(fmt.Sprint("own-", q.waiting[q.IntN(len(q.waiting))].owner.Index)), structs.SingleNodeWriter)
	}
}

func (q *naiveQueue) compare() {
	synctest.Wait()
	q.waiting = slices.DeleteFunc(q.waiting, func(w naiveWaiter) bool {
		want, err := q.naive.Place(context.Background(), w.request, scheduler.Options{Filter: w.options.Filter, Nodes: w.options.Nodes})
		if err != nil {
			w.is("waiting")
			return false
		}
		if w.is("placed"); w.placement.Node != want.Node {
			q.t.Fatalf("%s is on %s, want %s", w.owner, w.placement.Node, want.Node)
		}
		q.placed = append(q.placed, w.owner.ID)
		return true
	})
}

func TestWaitersGetWhatTheyWouldIfEachWereJudgedAfterEachCommit(t *testing.T) {
	for seed := range uint64(25) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				reports := []structs.NodeReport{node("node-1", "a", 2), node("node-2", "b", 1)}
				q := &naiveQueue{Rand: rand.New(rand.NewPCG(seed, 0)), t: t, real: newCluster(t, reports...), naive: newCluster(t, reports...)}
				q.register("single", structs.SingleNodeWriter)
				for i := range 3 {
					q.register(structs.VolumeID(fmt.Sprint("shared-", i)), structs.MultiNodeMultiWriter)
				}
				for range 80 {
					q.step()
					q.compare()
				}
			})
		})
	}
}

func TestRefusalOfAWaiterFarBackInLineNamesThePresentHolder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := heldDisk(t)
		var line []*waiter
		for i := range 4 {
			line = append(line, c.queue(t, replica("db", i, "disk")))
		}
		c.stop("old-0")
		line[0].is("placed")
		line[3].cancel()
		if line[3].is("refused"); !errors.Is(line[3].err, context.Canceled) || !strings.Contains(line[3].err.Error(), "held by db.db[0]") {
			t.Errorf("got %v", line[3].err)
		}
		var holders []structs.OwnerID
		for w := range c.Placer.Internal(private.Access{}).Waiting(0) {
			holders = append(holders, w.Refusal.Reasons[0].Holders[0].Owner.ID)
		}
		if !slices.Equal(holders, []structs.OwnerID{"db-0", "db-0"}) {
			t.Errorf("the waiters name %v", holders)
		}
	})
}

func TestWaiterForAnotherVolumeDoesNotTakeWhatAReplacementKeeps(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := heldDisk(t)
		c.register(volume("data", structs.SingleNodeWriter), volume("log", structs.SingleNodeWriter))
		log := c.place(replica("web", 0, "data", "log")).Claims[1]
		c.mount("web-0")
		stranger := c.queue(t, replica("stranger", 0, "disk", "log"))
		c.queue(t, replacing("web-0", replica("next", 0, "data", "log")))
		c.release("web-0")
		c.unmount("web-0")
		c.do(&structs.FinishDetach{Attachment: c.attachmentOf(log).Ref()})
		stranger.is("waiting")
		c.stop("old-0")
		stranger.is("waiting")
	})
}

func TestWaitersWhoseVolumesAreMadeOnFirstUseTakeAttachSlotsInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, node("node-1", "a", 1))
		c.register(volume("disk", structs.SingleNodeWriter))
		holder := c.place(replica("old", 0, "disk")).Owner.ID
		var line []*waiter
		for i := range 5 {
			spec := volume(structs.VolumeID(fmt.Sprint("new-", i)), structs.SingleNodeWriter)
			spec.ExternalID, spec.Binding = "", structs.BindOnFirstUse
			c.register(spec)
			line = append(line, c.queue(t, replica("db", i, spec.ID)))
		}
		for _, w := range line {
			c.release(holder)
			if w.is("waiting"); c.create() != 1 {
				t.Fatalf("not just the volume of %s was due", w.owner)
			}
			w.is("placed")
			holder = w.owner.ID
		}
	})
}

func TestWaiterThatNoLongerNeedsAnAttachSlotIsNotOvertaken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, share := newCluster(t, node("node-1", "a", 1)), volume("share", structs.MultiNodeMultiWriter)
		share.MaxWriters = structs.AtMost(2)
		c.register(share, volume("other", structs.MultiNodeMultiWriter), volume("disk", structs.SingleNodeWriter))
		c.place(replica("old", 0, "disk"))
		first, between := c.queue(t, replica("web", 0, "share")), c.queue(t, replica("db", 0, "other"))
		second, last := c.queue(t, replica("web", 1, "share")), c.queue(t, on("node-1", replica("web", 2, "share")))
		c.release("old-0")
		first.is("placed")
		between.is("waiting")
		second.is("placed")
		last.is("waiting")
	})
}
