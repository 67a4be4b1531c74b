package csimanager

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/volclaim/volclaim/csimanager/internal/mounter"
	"github.com/volclaim/volclaim/internal/limits"
	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
)

// Adoption describes a workload that runs on mounts which another system made.
type Adoption struct {
	// Request is what the workload would be placed with. Its Node and Adopt are filled in.
	Request structs.Request
	// Mounts has the paths of each of its claims, as the machine sees them.
	Mounts map[structs.ClaimName]structs.MountPaths
	// Binds are directories that hold further mounts of these volumes which belong to the
	// workload or the plugin, such as those that a container runtime has made.
	Binds []string
	// DryRun makes the checks, and changes nothing.
	DryRun bool
}

// maxBinds bounds [Adoption.Binds].
const maxBinds = 1024

// Adopt takes over all of a running workload's mounts, or none, without touching them. From then
// on they are like any others: [Node.Mount] returns their paths, and a release unpublishes,
// unstages and detaches. It needs level 2.
//
// It returns all that the checks have found. Any finding but [FindingUnchecked] also gives a
// [structs.ErrConflict], and a request that isn't admitted gives admission's error too.
//
// If the owner has no claims yet, Adopt reserves them. A node's own certificate doesn't allow
// that, so there the host first reserves the request with [structs.Request.Adopt] set. It does the
// same for all owners that share a volume on the node, before it adopts the first.
//
// The call may be repeated, and must be after a crash or after ctx has ended, since it may have
// taken effect. To give up instead, call [Node.HandBack] before the owner is released.
func (n *Node) Adopt(ctx context.Context, a Adoption) ([]Finding, error) {
	if err := a.complete(n.id); err != nil {
		return nil, err
	}
	// A barrier is a command, so a dry run goes by the server that answers, even if that lags.
	if !a.DryRun {
		if err := n.catchUp(ctx); err != nil {
			return nil, err
		}
	} else if _, err := n.refresh(ctx, linkTimeout); err != nil {
		return nil, err
	}
	view := n.currentView()
	if view == nil {
		return nil, n.closedError()
	}
	if reserved(view, &a.Request) {
		return n.adoptReserved(ctx, &a)
	}

	preview, refusal := n.preview(&a.Request)
	check := n.checkAdoption(ctx, &a, preview)
	if err := errors.Join(refusal, check.err()); err != nil || a.DryRun {
		return check.findings, err
	}
	if _, err := n.propose(ctx, &structs.Reserve{Requests: []structs.Request{a.Request}}); errors.Is(err, structs.ErrDenied) {
		return nil, fmt.Errorf("%w; have the host reserve the request first, with Adopt set", err)
	} else if err != nil {
		return nil, err
	}
	if err := n.catchUp(ctx); err != nil {
		return nil, err
	}
	findings, err := n.adoptReserved(ctx, &a)
	if err != nil && !errors.Is(err, structs.ErrUnknownResult) && len(claimsOf(view, a.Request.Owner.ID).Claims) == 0 {
		if of := claimsOf(n.currentView(), a.Request.Owner.ID); len(of.Claims) > 0 {
			_, undo := n.propose(context.WithoutCancel(ctx), &structs.CancelAdopt{Of: of})
			err = errors.Join(err, undo)
		}
	}
	return findings, err
}

func claimsOf(view *structs.NodeView, owner structs.OwnerID) (of structs.OwnerClaims) {
	for _, c := range view.Claims {
		if c.Owner == owner {
			of.Node, of.Agent, of.Claims = c.Node, view.Node.Agent, append(of.Claims, c.Ref())
		}
	}
	return of
}

func (a *Adoption) complete(node structs.NodeID) error {
	a.Request.Adopt, a.Request.Node = true, cmp.Or(a.Request.Node, node)
	if err := cmp.Or(limits.CheckPart(&a.Request), a.Request.Validate()); err != nil {
		return err
	}
	invalid := func(format string, args ...any) error {
		return structs.Errorf(structs.ErrInvalid, "the adoption of %q: %s", a.Request.Owner.ID, fmt.Sprintf(format, args...))
	}
	switch {
	case a.Request.Node != node:
		return invalid("the request is for node %q, and this is %q", a.Request.Node, node)
	case len(a.Request.Volumes) == 0 || len(a.Mounts) != len(a.Request.Volumes):
		return invalid("it has %d claims and the paths of %d; give at least one claim, and each its paths", len(a.Request.Volumes), len(a.Mounts))
	case len(a.Binds) > maxBinds:
		return invalid("it has %d binds, and the limit is %d; name a directory that holds them", len(a.Binds), maxBinds)
	}
	for i := range a.Request.Volumes {
		name := a.Request.Volumes[i].ClaimName()
		if err := a.Mounts[name].Validate(); err != nil {
			return invalid("claim %q: %v", name, err)
		}
	}
	for _, bind := range a.Binds {
		if err := (structs.MountPaths{Target: bind}).Validate(); err != nil {
			return invalid("a bind: %v", err)
		}
	}
	return nil
}

func (n *Node) currentView() *structs.NodeView {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.view
}

func claimIn(view *structs.NodeView, key structs.ClaimKey) *structs.Claim {
	if view != nil {
		for _, c := range view.Claims {
			if c.Key() == key {
				return c
			}
		}
	}
	return nil
}

// reserved reports whether the view has all that a Reserve of the request would add.
func reserved(view *structs.NodeView, request *structs.Request) bool {
	return !slices.ContainsFunc(request.Volumes, func(v structs.VolumeRequest) bool {
		c := claimIn(view, structs.ClaimKey{Owner: request.Owner.ID, Name: v.ClaimName()})
		return c == nil || c.State == structs.ClaimReleasing || !c.Satisfies(request.Owner, &v) || c.State == structs.ClaimReserved && !c.Foreign
	})
}

// preview returns the view that the request's reservation would give. It returns nil if that
// is refused, or if the link has no state to try it on, as across machines.
func (n *Node) preview(request *structs.Request) (*structs.NodeView, error) {
	link, ok := n.cfg.Link.(interface{ Store() *state.Store })
	if !ok {
		return nil, nil
	}
	after, err := link.Store().Snapshot().With(&structs.Reserve{Requests: []structs.Request{*request}})
	if err != nil {
		return nil, err
	}
	return after.NodeView(n.id), nil
}

// adoptReserved fails with ErrUnknownResult if the adoption may take effect all the same.
func (n *Node) adoptReserved(ctx context.Context, a *Adoption) ([]Finding, error) {
	check := n.checkAdoption(ctx, a, n.currentView())
	if err := check.err(); err != nil || a.DryRun {
		return check.findings, err
	}
	attempt := &check.adoption
	n.update(func() { n.core.Adopt(attempt) })
	var failure error
	err := n.await(ctx, func() (ended bool) {
		ended, failure = attempt.Result()
		return ended
	})
	n.mu.Lock()
	defer n.mu.Unlock()
	switch unsure := attempt.Abandon(); {
	case err == nil && failure == nil:
		return check.findings, nil
	case unsure:
		return check.findings, fmt.Errorf("the adoption of %q may take effect (%w): %w", attempt.Owner, structs.ErrUnknownResult, cmp.Or(err, failure))
	}
	return check.findings, fmt.Errorf("adopt %q: %w", attempt.Owner, cmp.Or(err, failure))
}

// HandBack gives all of an owner's mounts to another system, and returns their paths. Nothing is
// unmounted, unstaged or detached, now or later. It needs level 2.
//
// The claims become [structs.Claim.Foreign], and keep their slots, so that no second writer is
// placed on the volumes. Release the owner once that is no longer needed, or adopt it again.
//
// The call may be repeated until then, and must be after a crash or after ctx has ended: the
// mounts are safe from a release only once it has succeeded.
func (n *Node) HandBack(ctx context.Context, owner structs.OwnerID) (map[structs.ClaimName]structs.MountPaths, error) {
	if err := n.catchUp(ctx); err != nil {
		return nil, err
	}
	err := n.closedError()
	if n.update(func() { err = n.core.HandBack(owner) }); err != nil {
		return nil, err
	}
	var claims []*structs.Claim
	var failure error
	err = n.await(ctx, func() (ended bool) {
		claims, ended, failure = n.core.HandedBack(owner)
		return ended
	})
	if err := cmp.Or(err, failure); err != nil {
		return nil, fmt.Errorf("hand %q back: %w", owner, err)
	}
	paths := make(map[structs.ClaimName]structs.MountPaths, len(claims))
	for _, c := range claims {
		if c.Paths != nil {
			paths[c.Name] = *c.Paths
		}
	}
	return paths, nil
}

// locate returns a mount's paths in the terms that its plugin was given them in.
func (d *mountDir) locate(disk mounter.Disk, target mounter.Target) structs.MountPaths {
	paths := structs.MountPaths{Target: cmp.Or(target.At.Given, d.asGiven(targetPath(target)))}
	if disk.Staging != "" {
		paths.Staging = cmp.Or(disk.StagedAt.Given, d.asGiven(stagingPath(disk)))
	}
	return paths
}
