package csifault

import (
	"fmt"
	"strings"
	"testing"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
)

// replay records a history such as "attach stage! publish@b…": @ names the node, ! fails the call, ? answers
// NOT_FOUND, … leaves it in flight, and ~ abandons it once the history is over.
func replay(history string, advertised steps) *Recorder {
	methods := map[string]Method{
		"create": Create, "delete": Delete, "attach": Attach, "detach": Detach, "fence": Detach,
		"stage": Stage, "unstage": Unstage, "publish": Publish, "unpublish": Unpublish,
	}
	r := &Recorder{}
	for word := range strings.FieldsSeq(history) {
		bare := strings.TrimRight(word, "!?…~")
		name, node, named := strings.Cut(bare, "@")
		if !named {
			node = "a"
		}
		c := Call{Method: methods[name], Volume: "v", Name: "n", Node: node, Path: "/t", steps: advertised}
		if name == "fence" {
			c.Request = &csi.ControllerUnpublishVolumeRequest{Reason: csi.ControllerUnpublishVolumeRequest_NODE_OUT_OF_SERVICE}
		}
		switch index := r.begin(c); word[len(bare):] {
		case "":
			r.end(index, codes.OK, false)
		case "!":
			r.end(index, codes.DeadlineExceeded, false)
		case "?":
			r.end(index, codes.NotFound, false)
		case "~":
			defer r.end(index, codes.Canceled, true)
		}
	}
	return r
}

func expect(t *testing.T, history string, err error, want string) {
	t.Helper()
	if (err == nil) != (want == "") || !strings.Contains(fmt.Sprint(err), want) {
		t.Errorf("%s: got %v, want %q", history, err, want)
	}
}

func TestCheckAcceptsOnlyTheSpecificationsOrder(t *testing.T) {
	for history, want := range map[string]string{
		"create attach stage publish unpublish unstage detach delete": "",
		"attach! attach stage! stage stage! publish":                  "",
		"attach stage publish unpublish? unstage? detach detach":      "",
		"attach stage publish fence publish unstage delete":           "",
		"attach attach@b stage… stage@b… attach@c…":                   "",
		"attach~ attach":                    "",
		"attach… attach@b":                  "overlaps",
		"create… create":                    "overlaps",
		"attach stage publish… unpublish":   "overlaps",
		"attach! stage":                     "without a successful attach",
		"attach@b stage":                    "without a successful attach",
		"attach detach! stage":              "without a successful attach",
		"attach stage! publish":             "without a successful stage",
		"attach stage unstage! publish":     "without a successful stage",
		"attach stage fence attach publish": "without a successful stage",
		"attach stage publish! unstage":     "before the publish",
		"attach stage! detach":              "before the stage",
		"attach detach? delete":             "before the attach",
		"attach detach@":                    "names no node",
	} {
		expect(t, history, replay(history, steps{attach: true, stage: true}).Check(), want)
	}
}

func TestCheckSkipsStepsThatThePluginLacks(t *testing.T) {
	expect(t, "publish", replay("publish", steps{}).Check(), "")
}

func TestCheckUndoneWantsEveryBegunStepUndone(t *testing.T) {
	for history, want := range map[string]string{
		"attach! detach":       "",
		"attach stage fence":   "",
		"attach!":              "the attach was never undone",
		"attach stage! ":       "the stage was never undone",
		"attach stage publish": `the publish at "/t" was never undone`,
	} {
		expect(t, history, replay(history, steps{attach: true, stage: true}).CheckUndone(), want)
	}
}
