package transport

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/volclaim/volclaim/internal/limits"
	"github.com/volclaim/volclaim/internal/wire"
	"github.com/volclaim/volclaim/scheduler"
	"github.com/volclaim/volclaim/structs"
)

// placeUnchecked sends any message as a place request, as another release's client might.
func placeUnchecked(t *testing.T, c *Client, message any) error {
	stream := must(placeStream.open(t.Context(), must(c.session(t.Context()))))
	_ = stream.SendMsg(message)
	var r reply[[]outcome]
	if err := stream.RecvMsg(&r); err != nil {
		return errorOf(err)
	}
	return errorIn(r.result())
}

func wantRefusal(t *testing.T, what string, err error, says string) {
	t.Helper()
	if !errors.Is(err, structs.ErrInvalid) || errors.Is(err, structs.ErrUnknownResult) || !strings.Contains(err.Error(), says) {
		t.Errorf("%s: got %.300v, want a refusal that says %q", what, err, says)
	}
}

func TestRequestWithAnUnknownFieldIsRefused(t *testing.T) {
	r := newRig(t, Limits{})
	operator, before := r.client(anOperator), r.Store().Snapshot().Index()
	request := map[string]any{"owner": structs.Owner{ID: "c"}}
	message := map[string]any{"requests": []any{request}}
	for name, fields := range map[string]map[string]any{"beside the requests": message, "in a request": request} {
		fields["dry_run"] = true
		wantRefusal(t, name, placeUnchecked(t, operator, message), "dry_run")
		delete(fields, "dry_run")
	}
	_, err := call[map[string]string, none](addMemberCall).read(t.Context(), operator, map[string]string{"suffrage": "none"})
	wantRefusal(t, "in a call", err, "upgrade the servers")
	if after := r.Store().Snapshot().Index(); after != before {
		t.Errorf("%d entries were written", after-before)
	}
	if err := placeUnchecked(t, operator, message); err != nil || r.Store().Snapshot().Index() == before {
		t.Errorf("without the field, nothing was placed: %v", err)
	}
}

func TestReplyMayHaveAnUnknownField(t *testing.T) {
	var r reply[pong]
	data := must(wire.Marshal(map[string]any{"value": map[string]bool{"leads": true, "newer": true}}))
	if err := (codec{}).Unmarshal(data, &r); err != nil || !r.Value.Leads {
		t.Errorf("got %+v and %v", r, err)
	}
}

func TestTooManyItemsAreRefusedByClientAndServer(t *testing.T) {
	r := newRig(t, Limits{})
	operator, n1, before := r.client(anOperator), r.client(node1), r.Store().Snapshot().Index()
	limit := fmt.Sprint("limit is ", limits.Items)
	wantRefusal(t, "a batch", errorIn(operator.PlaceAll(t.Context(), make([]structs.Request, limits.Items+1), scheduler.Options{})), limit)
	wantRefusal(t, "a batch that no client checked",
		placeUnchecked(t, operator, map[string][]none{"requests": make([]none, limits.Items+1)}), limit)

	crowded := report("n1")
	for i := range limits.Plugins {
		crowded.Nodes[0].Plugins = append(crowded.Nodes[0].Plugins, structs.PluginReport{ID: structs.PluginID(fmt.Sprint("p", i))})
	}
	wantRefusal(t, "a report of many plugins", errorIn(n1.Propose(t.Context(), crowded)), fmt.Sprint("limit is ", limits.Plugins))
	wordy := report("n1")
	wordy.Nodes[0].Plugins[0].Message = strings.Repeat("x", 1<<20)
	wantRefusal(t, "a report with a long message", errorIn(n1.Propose(t.Context(), wordy)), "message")
	if after := r.Store().Snapshot().Index(); after != before {
		t.Errorf("%d entries were written", after-before)
	}
}
