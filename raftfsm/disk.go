package raftfsm

import (
	"errors"
	"fmt"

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
	d := &disk{dir: dir, snapshots: newSnapshots(dir, config), logger: config.Logger}
	d.log = &logStore{seal: logSeal{keys: config.Keys}, running: fsm.machine.Running, stop: stop}
	if err = d.snapshots.require(config.Keys); err == nil {
		err = withRemedy(d.log.open(dir))
	}
	if err == nil {
		d.log.reached, err = openReached(dir)
	}
	if err == nil {
		err = d.snapshots.open(dir, d.log.reached)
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

// load restores the newest sound snapshot into fsm, checks each entry after it and
// shows it to visit. It returns where they end, and fails unless they reach the index
// atLeast and every snapshot, sound or not.
func (d *disk) load(fsm *FSM, atLeast uint64, visit func(*raft.Log)) (position, error) {
	if d.log.badMetaPage != nil {
		return position{}, withRemedy(fmt.Errorf("%w, so its last write may be lost", inLog(d.log.badMetaPage)))
	}
	found, err := d.snapshots.scan()
	if err != nil {
		return position{}, err
	}
	for _, f := range found {
		atLeast = max(atLeast, f.at.index)
	}
	return d.replay(fsm, found, atLeast, visit)
}

// salvage is like load, but accepts a log that has lost its tail.
func (d *disk) salvage(fsm *FSM, visit func(*raft.Log)) (position, error) {
	found, err := d.snapshots.scan()
	if err != nil {
		return position{}, err
	}
	return d.replay(fsm, found, 0, visit)
}

func (d *disk) replay(fsm *FSM, found []foundSnapshot, atLeast uint64, visit func(*raft.Log)) (position, error) {
	var covered position
	var sound []*raft.SnapshotMeta
	var damage error
	for _, f := range found {
		if f.damage == nil && sound == nil {
			if f.damage = d.snapshots.read(f.name, fsm.Restore); f.damage == nil {
				covered = f.at
			}
		}
		switch {
		case f.damage == nil:
			sound = append(sound, f.meta)
		case errors.Is(f.damage, ErrDamaged):
			damage = errors.Join(damage, f.damage)
		default:
			return position{}, f.damage
		}
	}
	end, err := d.readLog(covered, visit)
	if err == nil && end.index < atLeast {
		err = fmt.Errorf("%w: the log had reached index %d, and %s now ends at %d", ErrDamaged, atLeast, logFile, end.index)
	}
	if err == nil {
		err = d.repairLog(covered.index)
	}
	if err != nil {
		return end, withRemedy(errors.Join(damage, err))
	}
	if damage != nil {
		d.logger.Warn("dropping a damaged snapshot, since the other files have all that it held", "error", damage)
	}
	d.snapshots.stopIfDamaged = d.log.stopIfDamaged
	return end, d.snapshots.keepOnly(sound)
}

// repairLog makes the changes that wait until the state is known to be whole.
func (d *disk) repairLog(covered uint64) error {
	if d.log.badMetaPage != nil {
		if err := d.log.acceptLostCommit(); err != nil {
			return err
		}
	}
	if err := d.log.checksumVote(); err != nil {
		return err
	}
	if index, damaged := d.lastToDrop(covered); damaged {
		return d.dropUpTo(d.log, index, covered)
	}
	return nil
}

// dropUpTo deletes entries from log that the snapshot at covered holds.
func (d *disk) dropUpTo(log raft.LogStore, index, covered uint64) error {
	if err := log.DeleteRange(0, index); err != nil {
		return err
	}
	return d.log.reached.raise(covered)
}

// lastToDrop returns the newest entry that should not stay behind the snapshot at
// covered, because it is damaged or more than trailingBytes back, or else 0.
func (d *disk) lastToDrop(covered uint64) (index uint64, damaged bool) {
	var size int64
	for index = covered; index > 0; index-- {
		var log raft.Log
		if err := d.log.read(index, &log); errors.Is(err, raft.ErrLogNotFound) {
			break
		} else if err != nil {
			d.logger.Warn("dropping a damaged entry, since a snapshot has all that it held", "error", err)
			return index, true
		}
		if size += entryBytes(&log); size > trailingBytes && index < covered {
			return index, false
		}
	}
	return 0, false
}

const remedy = "restore a backup, or remove this server from its cluster and add it again with an empty directory"

// withRemedy says what to do about an ErrDamaged, and leaves other errors as they are.
func withRemedy(err error) error {
	if errors.Is(err, ErrDamaged) {
		return fmt.Errorf("%w; %s", err, remedy)
	}
	return err
}

func (d *disk) readLog(after position, visit func(*raft.Log)) (position, error) {
	last, err := d.log.LastIndex()
	for err == nil && after.index < last {
		var log raft.Log
		if err = d.log.read(after.index+1, &log); err == nil {
			visit(&log)
			after = position{log.Index, log.Term}
		} else if errors.Is(err, raft.ErrLogNotFound) {
			err = fmt.Errorf("%w: entry %d is in neither %s nor a snapshot", ErrDamaged, after.index+1, logFile)
		}
	}
	return after, err
}
