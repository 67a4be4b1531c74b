package csimanager

import (
	"context"
	"fmt"

	"github.com/volclaim/volclaim/csimanager/internal/mounter"
	"github.com/volclaim/volclaim/structs"
)

// Mount is a claim as a workload gets it.
type Mount struct {
	Claim  structs.ClaimName
	Volume structs.VolumeKey
	// Path is on the machine: a directory, or a block device if Block is set.
	Path     string
	Block    bool
	ReadOnly bool
	// Warning says why the claim's [structs.FSGroup] was not applied to all files, if it
	// wasn't. A node that has restarted since no longer knows.
	Warning string
}

// MountError says why a claim is not mounted.
type MountError struct {
	Owner  structs.OwnerID
	Claim  structs.ClaimName
	Volume structs.VolumeKey
	// Failure is the last error. It is nil if the wait ended before there was one.
	Failure *structs.Failure

	// interrupted is why the wait ended, unless that was a final failure.
	interrupted error
}

func (e *MountError) Error() string {
	text := fmt.Sprintf("volume %s of %q", e.Volume, e.Owner)
	if e.interrupted != nil {
		text += " is not mounted yet"
	}
	for _, cause := range e.Unwrap() {
		text += ": " + cause.Error()
	}
	return text
}

// Unwrap returns the context's error and the failure, as far as there are any.
func (e *MountError) Unwrap() []error {
	var causes []error
	if e.interrupted != nil {
		causes = append(causes, e.interrupted)
	}
	if e.Failure != nil {
		causes = append(causes, e.Failure)
	}
	return causes
}

// Mount waits until all of an owner's claims are mounted and checked, and returns
// them in the order of their names. Call it before each start of the workload: it
// probes mounts that exist, even with no server in reach, and replaces dead ones.
//
// After an update it returns the new set, in which untouched claims have their old paths. It
// first waits for the host to let go of the dropped mounts, but not for their unmount, unless
// a new claim needs that.
//
// A final failure is returned at once, as a [*MountError], and the mount is undone. Some
// plugins give one for a state that passes, so it is worth a later call. Others are retried
// until ctx ends, and the error then wraps both ctx's error and the last failure. An
// owner that was released, or isn't placed on this node, gives [structs.ErrNotFound].
//
// There is no Unmount. Release the owner after its workload has exited, or after
// Mount has failed, and the node undoes whatever it began.
func (n *Node) Mount(ctx context.Context, owner structs.OwnerID) ([]Mount, error) {
	// The owner may just have been given more claims. Without an answer, the node
	// goes by what it knows.
	_, _ = n.refresh(ctx, refreshTimeout)
	defer n.want(owner)()

	var status mounter.Status
	settled := func() bool {
		status = n.core.Status(owner)
		return status.State != mounter.Pending
	}
	err := n.await(ctx, settled)
	if err == nil && status.State == mounter.Unplaced {
		if err = n.catchUp(ctx); err == nil {
			err = n.await(ctx, settled)
		}
	}
	switch {
	case err != nil && status.Claim == "" && status.Failure != nil:
		return nil, fmt.Errorf("%q is not mounted yet: %w: %w", owner, err, new(*status.Failure))
	case err != nil && status.Claim == "":
		return nil, fmt.Errorf("node %q has yet to hear from a server about %q: %w", n.id, owner, err)
	case err != nil || status.State == mounter.Failed:
		failed := &MountError{Owner: owner, Claim: status.Claim, Volume: status.Volume, interrupted: err}
		if status.Failure != nil {
			failed.Failure = new(*status.Failure)
		}
		return nil, failed
	case status.State == mounter.Unplaced:
		return nil, structs.Errorf(structs.ErrNotFound, "%q is not placed on node %q, or has been released", owner, n.id)
	}
	mounts := make([]Mount, len(status.Mounts))
	for i, m := range status.Mounts {
		mounts[i] = Mount{
			Claim: m.Target.Claim.Key.Name, Volume: m.Volume, Path: n.dir.resolved(targetPath(m.Target)),
			Block: m.Disk.Block, ReadOnly: m.Target.ReadOnly, Warning: m.Warning,
		}
	}
	return mounts, nil
}

// want keeps an owner wanted until the last of its callers has left.
func (n *Node) want(owner structs.OwnerID) (leave func()) {
	n.update(func() {
		n.waiters[owner]++
		n.core.Want(owner)
	})
	return func() {
		n.update(func() {
			if n.waiters[owner]--; n.waiters[owner] == 0 {
				delete(n.waiters, owner)
				n.core.Unwant(owner)
			}
		})
	}
}
