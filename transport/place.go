package transport

import (
	"cmp"
	"context"
	"errors"

	"google.golang.org/grpc"

	"github.com/volclaim/volclaim/internal/limits"
	"github.com/volclaim/volclaim/internal/placed"
	"github.com/volclaim/volclaim/internal/retry"
	"github.com/volclaim/volclaim/scheduler"
	"github.com/volclaim/volclaim/structs"
)

// Place has the leader reserve all of a request's claims on the best node, or
// fails with a [*structs.Refusal].
func (c *Client) Place(ctx context.Context, request structs.Request) (*structs.Placement, error) {
	return c.PlaceWith(ctx, request, scheduler.Options{})
}

// PlaceWith is [scheduler.Placer.Place] on the leader; see [Client.PlaceAll].
func (c *Client) PlaceWith(ctx context.Context, request structs.Request, options scheduler.Options) (*structs.Placement, error) {
	outcomes, err := c.PlaceAll(ctx, []structs.Request{request}, options)
	return placed.Result(outcomes[0].Placement, outcomes[0].Refusal, err)
}

// PlaceAll is [scheduler.Placer.PlaceAll] on the leader. A filter can't be sent,
// so it is refused, and so is a batch that is too large for one message. When the
// leader changes, waiting requests queue up anew.
func (c *Client) PlaceAll(ctx context.Context, requests []structs.Request, options scheduler.Options) ([]scheduler.Outcome, error) {
	outcomes := make([]scheduler.Outcome, len(requests))
	if options.Filter != nil {
		return outcomes, structs.Errorf(structs.ErrInvalid, "a filter can't be sent to a server; name the node in the request")
	}
	// One message holds as much as one command.
	if err := limits.CheckBatch(requests, true); err != nil {
		return outcomes, err
	}
	request := placeRequest{requests, options.Wait, options.Early, options.AllOrNothing}
	unsure, err := c.onLeader(ctx, func(s *session) error {
		if err := s.requireLevel(requests); err != nil {
			return err
		}
		got, err := place(ctx, s, &request)
		for i, o := range got[:min(len(got), len(outcomes))] {
			if o != (outcome{}) {
				outcomes[i] = scheduler.Outcome(o)
			}
		}
		return err
	})
	return outcomes, retry.UnknownIf(unsure, err)
}

// place outlasts ctx for a moment, to learn what was placed and why the rest wasn't.
func place(ctx context.Context, s *session, request *placeRequest) ([]outcome, error) {
	lasting, cancel := context.WithCancel(s.ctx)
	defer cancel()
	stream, err := placeStream.open(lasting, s)
	if err != nil {
		return nil, err
	}
	_ = stream.SendMsg(request) // RecvMsg reports a failure, and with its cause.
	defer context.AfterFunc(ctx, func() {
		_ = stream.CloseSend()
		retry.Sleep(lasting, pingTimeout)
		cancel()
	})()
	var r reply[[]outcome]
	if err := stream.RecvMsg(&r); err != nil {
		return nil, errorOf(err)
	}
	got, err := r.result()
	if errors.Is(err, errOther) {
		err = cmp.Or(context.Cause(ctx), err)
	}
	return got, err
}

func (s *Server) place(_ caller, stream grpc.ServerStream) error {
	var request placeRequest
	received := incoming{request: &request}
	if err := stream.RecvMsg(&received); err != nil {
		return err
	} else if received.refusal != nil {
		return stream.SendMsg(replyOf([]outcome(nil), received.refusal))
	}
	ctx, cancel := context.WithCancel(stream.Context())
	defer cancel()
	s.running.Go(func() {
		_ = stream.RecvMsg(new(none)) // It returns when either side is done.
		cancel()
	})
	got, err := s.backend.PlaceAll(ctx, request.Requests,
		scheduler.Options{Wait: request.Wait, Early: request.Early, AllOrNothing: request.AllOrNothing})
	outcomes := make([]outcome, len(got))
	for i, o := range got {
		outcomes[i] = outcome(o)
	}
	return stream.SendMsg(replyOf(outcomes, err))
}
