package csiconn

import (
	"context"
	"path"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/hashicorp/go-metrics"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/volclaim/volclaim/structs"
)

// Trace describes a call that has ended.
type Trace struct {
	Method string
	Volume structs.ExternalID
	// Node is the node that an attach or detach is about.
	Node       structs.NodeID
	ReadOnly   bool
	Code       codes.Code
	Start, End time.Time
}

// nodeKey holds in a call's context the node that an attach or detach is about. The
// request itself has only the plugin's name for that node.
type nodeKey struct{}

// intercept wraps every call. It records the call, and takes the request's secrets out
// of what the plugin says.
func (c *Conn) intercept(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn,
	invoke grpc.UnaryInvoker, options ...grpc.CallOption,
) error {
	t := Trace{Method: path.Base(method), Start: time.Now()}
	err := invoke(ctx, method, request, reply, conn, options...)
	t.End, t.Code = time.Now(), status.Code(err)
	if c.cfg.Metrics != nil {
		c.measure(t)
	}
	if c.cfg.Trace != nil {
		t.Node, _ = ctx.Value(nodeKey{}).(structs.NodeID)
		t.Volume = structs.ExternalID(volumeOf(request, reply))
		if r, ok := request.(interface{ GetReadonly() bool }); ok {
			t.ReadOnly = r.GetReadonly()
		}
		c.cfg.Trace(t)
	}
	if why := whyUnsendable(request, t.Code); why != "" {
		return &callError{method: t.Method, code: codes.InvalidArgument, message: why, unsendable: true}
	}
	if err != nil {
		return &callError{method: t.Method, code: t.Code, message: scrub(status.Convert(err).Message(), request)}
	}
	if r, ok := reply.(*csi.ValidateVolumeCapabilitiesResponse); ok {
		r.Message = structs.Failure{Message: scrub(r.Message, request)}.Printable().Message
	}
	return nil
}

func (c *Conn) measure(t Trace) {
	plugin, method := metrics.Label{Name: "plugin", Value: string(c.cfg.Plugin)}, metrics.Label{Name: "method", Value: t.Method}
	c.cfg.Metrics.AddSampleWithLabels([]string{"volclaim", "csi", "latency_ms"},
		float32(t.End.Sub(t.Start))/float32(time.Millisecond), []metrics.Label{plugin, method})
	if t.Code != codes.OK {
		c.cfg.Metrics.IncrCounterWithLabels([]string{"volclaim", "csi", "errors"}, 1,
			[]metrics.Label{plugin, method, {Name: "code", Value: t.Code.String()}})
	}
}

func volumeOf(request, reply any) string {
	switch r := request.(type) {
	case interface{ GetVolumeId() string }:
		return r.GetVolumeId()
	case interface{ GetSourceVolumeId() string }:
		return r.GetSourceVolumeId()
	}
	created, _ := reply.(*csi.CreateVolumeResponse)
	return created.GetVolume().GetVolumeId()
}
