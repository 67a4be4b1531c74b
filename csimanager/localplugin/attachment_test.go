//go:build linux

package localplugin

import (
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

func TestSecondNodeIsAttachedOnlyIfBothModesAllowIt(t *testing.T) {
	const write, read = false, true
	c := newCloud(t)
	a, _ := c.start("a", Config{}), c.start("b", Config{})
	for i, row := range []struct {
		first          mode
		firstReadOnly  bool
		second         mode
		secondReadOnly bool
		fits           bool
	}{
		{singleNodeWriter, write, singleNodeWriter, write, false},
		{singleNodeWriter, write, multiNodeReaderOnly, read, false},
		{multiNodeReaderOnly, read, singleNodeWriter, write, false},
		{singleNodeMultiWriter, write, singleNodeMultiWriter, write, false},
		{singleNodeReaderOnly, read, singleNodeReaderOnly, read, false},
		{multiNodeReaderOnly, read, multiNodeReaderOnly, read, true},
		{multiNodeSingleWriter, write, multiNodeSingleWriter, write, false},
		{multiNodeSingleWriter, write, multiNodeSingleWriter, read, true},
		{multiNodeSingleWriter, read, multiNodeSingleWriter, write, true},
		{multiNodeMultiWriter, write, multiNodeSingleWriter, write, false},
		{multiNodeMultiWriter, write, multiNodeMultiWriter, write, true},
	} {
		d := a.create(fmt.Sprint(i), files(row.first))
		must(t, a.attachTo("a", d, row.firstReadOnly))
		err := a.attachTo("b", d.as(files(row.second)), row.secondReadOnly)
		if row.fits && err != nil || !row.fits && status.Code(err) != codes.FailedPrecondition {
			t.Errorf("%+v: %v", row, err)
		}
		must(t, a.detach(d), a.detach(d), a.attachTo("b", d.as(files(row.second)), row.secondReadOnly))
	}
}

func TestWithoutReadOnlyAttachmentsReadersJoinTheSingleWriter(t *testing.T) {
	c := newCloud(t)
	a, b := c.start("a", Config{Disable: ReadOnlyAttach}), c.start("b", Config{Disable: ReadOnlyAttach})
	d := a.create("v", files(multiNodeSingleWriter))
	wantCode(t, codes.InvalidArgument, a.attachTo("a", d, true))
	must(t, a.attach(d), b.attach(d))
}

func race(n int, try func(i int) error) (wins int) {
	var won atomic.Int32
	var racers sync.WaitGroup
	for i := range n {
		racers.Go(func() {
			if try(i) == nil {
				won.Add(1)
			}
		})
	}
	racers.Wait()
	return int(won.Load())
}

func TestOneOfManyRacingNodesGetsAnExclusiveVolume(t *testing.T) {
	c := newCloud(t)
	var hosts []*host
	for i := range 8 {
		hosts = append(hosts, c.start(fmt.Sprint("n", i), Config{}))
	}
	d := hosts[0].create("v", files(singleNodeWriter))
	attach := func(i int) error {
		for {
			if err := hosts[i].attach(d); status.Code(err) != codes.Aborted {
				return err
			}
		}
	}
	if wins := race(len(hosts), attach); wins != 1 {
		t.Errorf("%d nodes were attached", wins)
	}
}

func TestAttachLimitIsTheNodesOwnAndHoldsInARace(t *testing.T) {
	c := newCloud(t)
	a := c.start("a", Config{StandIn: true})
	c.start("b", Config{MaxVolumes: 3}).server.Close()
	attach := func(i int) error { return a.attachTo("b", disk{fmt.Sprint(i), files(singleNodeWriter)}, false) }
	if wins := race(16, attach); wins != 3 {
		t.Errorf("%d volumes were attached", wins)
	}
	wantCode(t, codes.ResourceExhausted, attach(99))
	if repeats := race(16, attach); repeats != 3 {
		t.Errorf("%d repeats succeeded on a full node", repeats)
	}
}

func TestSlotIsFreeAfterADetachOrACrashedAttach(t *testing.T) {
	c := newCloud(t)
	a := c.start("a", Config{MaxVolumes: 1})
	first, second := a.create("1", files(singleNodeWriter)), a.create("2", files(singleNodeWriter))
	must(t, a.attach(first), a.detach(first))
	must(t, os.WriteFile(c.store().path(slotIndex, "a", first.id), nil, 0o600), a.attach(second))
	wantCode(t, codes.ResourceExhausted, a.attach(first))
}

func TestAttachedVolumeIsNotDeleted(t *testing.T) {
	a := newCloud(t).start("a", Config{})
	d := a.create("v", files(singleNodeWriter))
	must(t, a.attach(d))
	wantCode(t, codes.FailedPrecondition, a.delete(d))
	must(t, a.detach(d), a.delete(d), a.delete(d), a.detach(d))
	wantCode(t, codes.NotFound, a.attach(d))
}

func TestOverlappingCallsAreAborted(t *testing.T) {
	c := newCloud(t)
	a, b := c.start("a", Config{}), c.start("b", Config{})
	d, other := a.create("v", files(multiNodeMultiWriter)), a.create("w", files(multiNodeMultiWriter))

	release, err := c.store().acquire(controllerCall(d.id))
	must(t, err)
	for _, err := range []error{
		b.attach(d), b.detach(d), b.delete(d), b.expand(d, 2*mebibyte), errOf(b.snapshot("s", d)),
		errOf(b.createFrom(request("v", d.capability))),
	} {
		wantCode(t, codes.Aborted, err)
	}
	must(t, a.attach(other), a.unstage(d))
	release()

	release, err = c.store().acquire(nodeCall(d.id, "a"))
	must(t, err)
	defer release()
	for _, err := range []error{a.stage(d), a.unstage(d), a.publish(d, "t", false), a.unpublish(d, "t")} {
		wantCode(t, codes.Aborted, err)
	}
	must(t, b.unstage(d), a.unstage(other), a.attach(d))
}
