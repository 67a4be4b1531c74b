package raftfsm

import (
	"bytes"
	"fmt"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/volclaim/volclaim/state"
)

// copiedLog is a log without raft, and the entries that it must have.
type copiedLog struct {
	*testing.T
	*disk
	want map[uint64]string
}

func newCopiedLog(t *testing.T) copiedLog {
	d := must(openDisk(Config{Dir: t.TempDir()}.withDefaults(), New(state.NewStore()), func(err error) { t.Error(err) }))
	t.Cleanup(func() { check(t, d.close()) })
	return copiedLog{t, d, make(map[uint64]string)}
}

// store writes entries of which a step takes four.
func (l copiedLog) store(from, to, term uint64) {
	var logs []*raft.Log
	for index := from; index <= to; index++ {
		l.want[index] = fmt.Sprintf("%*d-%d", stepBytes/4, index, term)
		logs = append(logs, &raft.Log{Index: index, Term: term, Data: []byte(l.want[index])})
	}
	check(l, l.log.StoreLogs(logs))
}

func (l copiedLog) drop(from, to uint64) {
	check(l, l.log.DeleteRange(from, to))
	for index := from; index <= to; index++ {
		delete(l.want, index)
	}
}

func (l copiedLog) requireSealed() {
	l.Helper()
	for index := range uint64(3 * stepEntries) {
		var log raft.Log
		if err := l.log.read(index, &log); (err == nil) != (l.want[index] != "") || string(log.Data) != l.want[index] {
			l.Fatalf("entry %d is %q (%v), want %q", index, bytes.TrimSpace(log.Data), err, bytes.TrimSpace([]byte(l.want[index])))
		}
	}
	requireNowhere(l.T, l.dir.path, "                ")
}

func TestCopyOfTheLogFollowsWhatRaftDoesBetweenSteps(t *testing.T) {
	for name, change := range map[string]func(copiedLog){
		"append":             func(l copiedLog) { l.store(7, 8, 1) },
		"compact":            func(l copiedLog) { l.drop(1, 2) },
		"compact past it":    func(l copiedLog) { l.drop(1, 5) },
		"drop the tail":      func(l copiedLog) { l.drop(3, 6) },
		"replace the tail":   func(l copiedLog) { l.drop(3, 6); l.store(3, 7, 2) },
		"overwrite":          func(l copiedLog) { l.store(2, 2, 2) },
		"drop all, by parts": func(l copiedLog) { l.drop(1, 2); l.drop(3, 6) },
		"skip ahead":         func(l copiedLog) { l.store(2*stepEntries, 2*stepEntries+1, 2) },
		"drop, skip ahead":   func(l copiedLog) { l.drop(3, 6); l.store(20, 21, 2) },
	} {
		t.Run(name, func(t *testing.T) {
			l := newCopiedLog(t)
			l.store(1, 6, 1)
			c := must(newLogCopy(l.log, keyring("a")))
			if must(c.step()) || c.next != 5 {
				t.Fatalf("the first step has gone to %d", c.next)
			}
			change(l)
			check(t, l.log.SetUint64([]byte(termKey), 9))
			check(t, l.log.SetUint64([]byte(voteTermKey), 8))
			check(t, l.log.Set([]byte(candidateKey), []byte("s2")))
			check(t, c.run(bounded(t)))
			check(t, c.close())
			l.requireSealed()
			got := fmt.Sprint(must(l.log.GetUint64([]byte(termKey))), must(l.log.GetUint64([]byte(voteTermKey))), " ", string(must(l.log.Get([]byte(candidateKey)))))
			if got != "9 8 s2" {
				t.Errorf("the term and the vote are %s", got)
			}
		})
	}
}

func TestCopyOfTheLogGainsOnWritesThatAreLargerThanAStep(t *testing.T) {
	l := newCopiedLog(t)
	l.store(1, 6, 1)
	c := must(newLogCopy(l.log, keyring("a")))
	defer c.close()
	for last := uint64(6); !must(c.step()); last += 6 {
		if last > 18 {
			t.Fatalf("the copy is at %d, and the log at %d", c.next, last)
		}
		l.store(last+1, last+6, 1)
	}
}

func TestCopyOfTheLogDropsADamagedEntryThatASnapshotHolds(t *testing.T) {
	l := newCopiedLog(t)
	l.store(1, 4, 1)
	check(t, l.log.BoltStore.StoreLog(&raft.Log{Index: 2, Term: 1, Data: []byte("no checksum")}))
	check(t, l.resealLog(bounded(t), keyring("a"), 2))
	delete(l.want, 1)
	delete(l.want, 2)
	l.requireSealed()
}

func TestSealedEntryOpensOnlyAtItsPlace(t *testing.T) {
	sealed := logSeal{keyring("a").Current(), keyring("a")}
	stored := must(sealed.stored([]*raft.Log{{Index: 4, Term: 2, Data: []byte("entry")}}))[0]
	for _, moved := range []raft.Log{{Index: 5, Term: 2}, {Index: 4, Term: 3}, {Index: 4, Term: 2, Type: raft.LogConfiguration}} {
		if moved.Data = stored.Data; sealed.open(&moved) == nil {
			t.Errorf("it opens at index %d and term %d, as a %s", moved.Index, moved.Term, moved.Type)
		}
	}
}
