package scheduler

import (
	"fmt"
	"time"

	"github.com/volclaim/volclaim/internal/limits"
	"github.com/volclaim/volclaim/internal/private"
	"github.com/volclaim/volclaim/structs"
)

// Victims returns the owners that must be released for the request to fit on a node, by ID.
// They are enough, and none is spare. Claims that are being released count as gone, so the
// list is empty if the request fits or only has to wait. An owner that has a hold can be a
// victim too. If no choice of victims would do, the error is a [*structs.Refusal] that says
// what would still be in the way.
//
// cost is asked once about each owner that may be in the way. It returns a number that isn't
// negative, or false if the owner must stay. Nil takes each owner to cost 1. The set is the
// cheapest if there are at most 12 owners to choose among, and the cheapest found otherwise.
func (p *Prepared) Victims(node structs.NodeID, cost func(structs.Owner) (cost float64, evictable bool)) ([]structs.OwnerID, error) {
	request := p.request
	if request.Node != "" && request.Node != node {
		return nil, &structs.Refusal{Owner: request.Owner, Reasons: []structs.Reason{{
			Code: structs.CodeOtherNode, Nodes: 1, Fix: "ask about that node",
			Message: fmt.Sprintf("%s can be placed only on node %q", request.Owner, request.Node),
		}}}
	}
	request.Node = node
	return p.snapshot.Internal(private.Access{}).Victims(&request, p.early, cost)
}

// Preempt adds one step that releases the victims and keeps their slots for the request, on
// its Node and for as long as holdFor. It needs level 2.
//
// A request that then fits at once is reserved. Otherwise it gets a [structs.Hold], which
// [Plan.Snapshot] shows; place it again, with a wait, to use that. If it wouldn't fit even
// with the victims gone, the error is a [*structs.Refusal], and the plan is as it was.
func (p *Plan) Preempt(request structs.Request, victims []structs.OwnerID, holdFor time.Duration) error {
	if holdFor == 0 {
		return structs.Errorf(structs.ErrInvalid, "a preemption must say how long its hold lasts")
	}
	step := structs.Reserve{
		Release: victims, Volumes: request.TemplateVolumes(), Requests: []structs.Request{request}, Early: p.early, HoldFor: holdFor,
	}
	if err := limits.Check(&step); err != nil {
		return err
	}
	if err := p.apply(&step); err != nil {
		return err
	}
	p.steps, p.series = append(p.steps, step), series{}
	return nil
}
