package csimanager

import (
	"context"
	"slices"
	"sync"

	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
)

// Link is a [Node]'s way to the servers. Its methods must be safe for concurrent
// use, and return when their context ends. The node retries after any error.
//
// A node proposes ReportNodes (about itself, or empty as a barrier), BeginPublish,
// FinishPublish, FailClaim, FinishUnpublish, FinishUnstage, FinishNodeExpand,
// FailAttachment (in the state attached), ReportHealth, Rejoin, BeginAdopt, FinishAdopt and HandBack.
// It joins some of those in a ReportSteps, whose error may be a [*structs.PartialError]. If a
// link refuses that command, or gives that error in another form, they are proposed singly.
// Only [Node.Adopt] proposes Reserve and CancelAdopt, which a link may refuse with ErrDenied.
// It tries its request first on the state of a link that has the method Store() *state.Store.
//
// Across machines, carry commands and views in msgpack, which keeps all of them:
// JSON redacts a view's secrets, and gob drops a root's owner of 0. Send an error
// as a [structs.Error], which keeps its kind.
type Link interface {
	// Propose returns once the command is committed, with its index or its error.
	Propose(ctx context.Context, command structs.Command) (structs.Index, error)

	// NodeView returns a node's view. If after is 0, it does so at once. Otherwise
	// the caller has the view at that epoch and index, and the call waits for a
	// later one; it should go on waiting while the node's rows are the same. The
	// result is shared, and must not be changed.
	NodeView(ctx context.Context, node structs.NodeID, epoch structs.Epoch, after structs.Index) (*structs.NodeView, error)
}

// NewLink returns a link to a store in this process, whose log is written through
// proposer. One link serves any number of nodes, so a server can answer remote
// nodes from it.
func NewLink(store *state.Store, proposer Proposer) Link {
	return &storeLink{Proposer: proposer, store: store, served: make(map[structs.NodeID]*servedView)}
}

type storeLink struct {
	Proposer
	store *state.Store

	mu sync.Mutex
	// served has each node's latest rows. The log's index rises with every commit
	// in the cluster, so it can't tell by itself whether a node has news.
	served map[structs.NodeID]*servedView
}

// servedView says that a node's rows were the same from index since to view.Index.
type servedView struct {
	view  *structs.NodeView
	since structs.Index
}

func (l *storeLink) Store() *state.Store { return l.store }

func (l *storeLink) NodeView(ctx context.Context, node structs.NodeID, epoch structs.Epoch, after structs.Index) (*structs.NodeView, error) {
	var view *structs.NodeView
	_, err := l.store.WaitFor(ctx, func(s *state.Snapshot) bool {
		view = s.NodeView(node)
		since := l.unchangedSince(node, view)
		return after == 0 || view.Epoch > epoch || view.Epoch == epoch && since > after
	}, state.NodeTopic(node))
	if err != nil {
		return nil, err
	}
	return view, nil
}

// unchangedSince returns the earliest index known to have had the view's rows.
func (l *storeLink) unchangedSince(node structs.NodeID, view *structs.NodeView) structs.Index {
	l.mu.Lock()
	defer l.mu.Unlock()
	last := l.served[node]
	switch {
	case last != nil && view.Epoch == last.view.Epoch && view.Index < last.view.Index:
	case view.Node == nil:
		delete(l.served, node)
	case last != nil && sameRows(last.view, view):
		last.view = view
		return last.since
	default:
		l.served[node] = &servedView{view, view.Index}
	}
	return view.Index
}

// sameRows compares pointers, since the store never changes a row in place.
func sameRows(a, b *structs.NodeView) bool {
	return a.Epoch == b.Epoch && a.Level == b.Level && a.Cluster == b.Cluster && a.Node == b.Node && slices.Equal(a.Allocations, b.Allocations) &&
		slices.Equal(a.Claims, b.Claims) && slices.Equal(a.Attachments, b.Attachments) && slices.Equal(a.Drivers, b.Drivers) &&
		slices.Equal(a.Conditions, b.Conditions)
}
