package cluster

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/volclaim/volclaim/csimanager"
	"github.com/volclaim/volclaim/structs"
)

// refusingNode gives a final failure until a certain time.
type refusingNode struct {
	until time.Time
	calls int
}

func (n *refusingNode) Mount(context.Context, structs.OwnerID) ([]csimanager.Mount, error) {
	if n.calls++; time.Now().Before(n.until) {
		return nil, &csimanager.MountError{Failure: &structs.Failure{Code: structs.CodePluginError, Final: true}}
	}
	return []csimanager.Mount{{Claim: "data"}}, nil
}

func TestAgentMountsOnceAFinalFailureHasPassedAndTriesSlowlyMeanwhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		node := &refusingNode{until: time.Now().Add(time.Hour)}
		mounts, err := mount(t.Context(), node, "web", hclog.NewNullLogger())
		if late := time.Since(node.until); err != nil || len(mounts) != 1 || node.calls > 25 || late > 7*time.Minute {
			t.Errorf("got %v and %v after %d calls, %s after the failure had passed", mounts, err, node.calls, late)
		}
	})
}
