package raftfsm

import (
	"cmp"
	"errors"
	"fmt"
	"runtime/debug"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
)

// disk is an open data directory.
type disk struct {
	dir       *directory
	log       *logStore
	snapshots *snapshotStore
	logger    hclog.Logger
}

// openDisk opens the files for fsm. If one fails later, stop is called.
func openDisk(config Config, fsm *FSM, stop func(error)) (*disk, error) {
	dir, err := lockDirectory(config.Dir, config.ID)
	if err != nil {
		return nil, err
	}
	d := &disk{dir: dir, log: &logStore{running: fsm.running, stop: stop}, logger: config.Logger}
	if d.log.BoltStore, err = openLog(dir); err == nil {
		d.log.reached, err = openReached(dir)
	}
	if err == nil {
		d.snapshots, err = openSnapshots(dir, d.log.reached, config.Logger.Named("snapshots"))
	}
	if err != nil {
		return nil, errors.Join(err, d.close())
	}
	return d, nil
}

func (d *disk) close() (err error) {
	if d.log.BoltStore != nil {
		err = d.log.Close()
	}
	if d.log.reached != nil {
		err = errors.Join(err, d.log.reached.file.Close())
	}
	return errors.Join(err, d.dir.unlock())
}

// position is a place in the log.
type position struct{ index, term uint64 }

// load restores the newest sound snapshot into fsm, checks each entry after it
// and shows it to visit. It returns where they end, and fails unless that is at
// or after the index atLeast.
func (d *disk) load(fsm *FSM, atLeast uint64, visit func(*raft.Log)) (end position, err error) {
	defer catchDamage(&err, debug.SetPanicOnFault(true))
	sound, err := d.snapshots.List()
	if err != nil {
		return end, err
	}
	var damage error
	for ; len(sound) > 0; sound = sound[1:] {
		err := d.snapshots.restore(sound[0], fsm)
		if err == nil {
			end = position{sound[0].Index, sound[0].Term}
			break
		}
		damage = errors.Join(damage, fmt.Errorf("snapshot %q: %w", sound[0].ID, err))
		if !errors.Is(err, ErrDamaged) {
			return end, damage
		}
	}
	if end, err = d.readLog(end, visit); err == nil && end.index < atLeast {
		err = fmt.Errorf("%w: the log had reached index %d, and now ends at %d", ErrDamaged, atLeast, end.index)
	}
	if err != nil {
		return end, fmt.Errorf("%w; %s", cmp.Or(damage, err), wayOut)
	}
	if damage != nil {
		d.logger.Warn("dropping a damaged snapshot, since the log has all that it held", "error", damage)
	}
	return end, d.snapshots.prune(sound)
}

const wayOut = "restore a backup, or remove this server from its cluster and add it again with an empty directory"

func (d *disk) readLog(after position, visit func(*raft.Log)) (position, error) {
	last, err := d.log.LastIndex()
	for err == nil && after.index < last {
		var log raft.Log
		if err = d.log.read(after.index+1, &log); err == nil {
			visit(&log)
			after = position{log.Index, log.Term}
		} else if errors.Is(err, raft.ErrLogNotFound) {
			err = fmt.Errorf("%w: entry %d is in neither the log nor a snapshot", ErrDamaged, after.index+1)
		}
	}
	return after, err
}
