package query_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/volclaim/volclaim/internal/private"
	"github.com/volclaim/volclaim/query"
	"github.com/volclaim/volclaim/scheduler"
	"github.com/volclaim/volclaim/structs"
)

func (c *cluster) why(name string) string {
	c.t.Helper()
	return chain(c.ask(query.Why, query.Filter{Allocation: name}).Why)
}

// withHolder has db.main[0] run on n3, with the one writer's slot of volume "data".
func withHolder(t *testing.T) *cluster {
	c := newCluster(t, "n1", "n2", "n3")
	c.register(volume("data", structs.SingleNodeWriter))
	c.run(replica("db", 0, "n3", "data"))
	return c
}

func TestWhyFollowsAWaiterToTheRootAndItsRemedyPlacesIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := withHolder(t)
		placed := make(chan error)
		go func() {
			_, err := c.Place(t.Context(), replica("db", 1, "", "data"), scheduler.Options{Wait: scheduler.WaitUntilFits})
			placed <- err
		}()
		synctest.Wait()
		const waits = `db.main[1] has been waiting for volume "data" ← it is held by db.main[0]`
		equal(t, c.why("db.main[1]"), waits+` on node "n3" ⇒ stop: stop db.main[0]`)

		c.release("db-0")
		equal(t, c.why("db-1"), waits+`, releasing ← node "n3" has yet to stop the workload and unmount ⇒ wait: wait for node "n3"`)

		c.silent.Store(structs.NodeID("n3"), true)
		why := c.ask(query.Why, query.Filter{Allocation: "db.main[1]"}).Why
		equal(t, chain(why), waits+`, releasing ← node "n3" has been silent ⇒ fence: fence node "n3" if it is off, or else start its agent`)
		equal(t, why.Causes[0].Since, structs.TimestampOf(time.Now()))
		equal(t, why.Causes[2].Since, 7200_000)

		c.do(&structs.FenceNode{Node: why.Remedy.Node, Reason: structs.FenceOperator})
		equal(t, c.why("db-1"), waits+`, releasing ← volume "data" has been detaching from node "n3" ⇒ wait: wait for plugin "disk" to detach it`)
		c.do(&structs.FinishDetach{Attachment: c.attachment("db-0").Ref()})
		equal(t, <-placed, nil)
	})
}

func TestWhyNamesTheRootOfEachStuckStep(t *testing.T) {
	const (
		releasing = `db.main[0] has been releasing volume "data" on node "n3" ← `
		mounting  = `web.main[0] has been waiting to mount volume "logs" on node "n1" ← `
		attaching = mounting + `volume "logs" has been waiting to be attached to node "n1" ← `
		detaching = releasing + `volume "data" has been detaching from node "n3" ← `
	)
	nodeOnly := structs.PluginReport{Healthy: true, Features: structs.Internal(private.Access{}).WithoutController(cloudDisk)}
	withoutControllers := func(c *cluster) {
		for _, node := range []structs.NodeID{"n1", "n2", "n3"} {
			c.report(node, nodeOnly)
		}
	}
	for name, test := range map[string]struct {
		arrange   func(*cluster)
		who, want string
	}{
		"nothing": {func(*cluster) {}, "db", `db.main[0] is on node "n3", with 1 volume mounted ⇒ none: nothing is held up`},
		"unmount fails": {func(c *cluster) { c.release("db-0"); c.failClaim("db-0", failure("busy")) }, "db",
			releasing + `the unmount by plugin "disk" on node "n3" is failing {busy} ⇒ repair-plugin: repair plugin "disk" on node "n3"; restarting it triggers a retry`},
		"node plugin is down": {func(c *cluster) {
			c.release("db-0")
			c.report("n3", structs.PluginReport{Features: cloudDisk, Message: "no socket"})
		}, "db",
			releasing + `plugin "disk" is unhealthy on node "n3": no socket ⇒ repair-plugin: repair or restart plugin "disk" on node "n3"`},
		"detach fails": {func(c *cluster) { c.release("db-0"); c.unmount("db-0"); c.failAttachment("db-0", "denied") }, "db",
			detaching + `the detach by plugin "disk" is failing {denied} ⇒ repair-plugin: put that right`},
		"disk is gone": {func(c *cluster) {
			c.release("db-0")
			c.unmount("db-0")
			gone := failure("gone")
			gone.NotFound = true
			c.do(&structs.FailAttachment{Attachment: c.attachment("db-0").Ref(), State: structs.AttachmentDetaching, Failure: gone})
		}, "db", detaching + `the detach by plugin "disk" is failing {gone} ⇒ forget-attachment: `},
		"controller waits": {func(c *cluster) {
			c.do(&structs.FailAttachment{Attachment: c.attachment("web-0").Ref(), State: structs.AttachmentWanted,
				Failure: structs.Failure{Code: structs.CodePluginError, Message: "it waits for the settle time"}})
		}, "web", attaching + `it waits for the settle time ⇒ wait: `},
		"attach fails": {func(c *cluster) { c.failAttachment("web-0", "denied") }, "web",
			attaching + `the attach by plugin "disk" is failing {denied} ⇒ repair-plugin: `},
		"no controller": {withoutControllers, "web",
			attaching + `no agent runs the controller service of plugin "disk" ⇒ start-plugin: `},
		"unhealthy controller": {func(c *cluster) { withoutControllers(c); c.report("n2", structs.PluginReport{Message: "bad token"}) }, "web",
			attaching + `plugin "disk" is unhealthy on node "n2": bad token ⇒ repair-plugin: `},
		"controller's agent is down": {func(c *cluster) {
			withoutControllers(c)
			c.report("n2", structs.PluginReport{Healthy: true, Features: cloudDisk})
			c.silent.Store(structs.NodeID("n2"), true)
		}, "web", attaching + `the controller of plugin "disk" is on node "n2", which has been silent ⇒ start-agent: `},
		"mount not visible": {func(c *cluster) {
			c.attach("web-0")
			c.do(&structs.BeginPublish{Claim: c.claim("web-0").Ref()})
			c.failClaim("web-0", structs.Failure{Code: structs.CodeMountNotVisible, Message: "no mount", Final: true})
		}, "web", mounting + `the mount by plugin "disk" on node "n1" is failing {no mount} ⇒ share-mounts: `},
		"restored": {func(c *cluster) { c.do(&structs.MarkRestored{Epoch: 1 << 40}) }, "web",
			attaching + `plugin "disk" is held back until 3 more nodes rejoined ← node "n1" has yet to rejoin after the restore ⇒ fence-off: `},
		"detached since the backup": {func(c *cluster) {
			c.attach("web-0")
			c.do(&structs.BeginPublish{Claim: c.claim("web-0").Ref()}, &structs.MarkRestored{Epoch: 1 << 40})
			for node := range c.Snapshot().Nodes() {
				c.do(&structs.Rejoin{Node: node.Node().ID, Challenge: node.Node().Challenge})
			}
			c.failClaim("web-0", failure("not attached"))
		}, "web", mounting + `the mount by plugin "disk" on node "n1" is failing {not attached} ← the attachment is from before the restore, ` +
			`and the disk may have been detached since the backup ⇒ mend: `},
		"paused": {func(c *cluster) {
			c.do(&structs.PauseVolume{Volume: key("logs"), Paused: true})
			_ = c.refused(replica("new", 0, "", "logs"))
		}, "new",
			`new.main[0] was refused, and can't have volume "logs" ← volume "logs" is paused ⇒ resume: `},
		"draining": {func(c *cluster) {
			c.do(&structs.DrainNode{Node: "n2", Draining: true})
			_ = c.refused(replica("new", 0, "n2"))
		}, "new",
			`new.main[0] was refused, and can't have a node ← node "n2" is draining ⇒ end-drain: `},
		"no such volume": {func(c *cluster) { _ = c.refused(replica("new", 0, "", "lods")) }, "new",
			`new.main[0] was refused, and can't have volume "lods" ← volume "lods" doesn't exist (the nearest name is "logs") ⇒ other: register it`},
		"holder's node is silent": {func(c *cluster) {
			c.silent.Store(structs.NodeID("n3"), true)
			_ = c.refused(replica("new", 0, "", "data"))
		}, "new",
			`new.main[0] was refused, and can't have volume "data" ← it is held by db.main[0] on node "n3" ← node "n3" has been silent ⇒ fence: `},
		"attach limit": {func(c *cluster) {
			c.report("n3", structs.PluginReport{Healthy: true, Features: cloudDisk, MaxVolumes: 1})
			_ = c.refused(replica("new", 0, "n3", "logs"))
		}, "new", `new.main[0] was refused, and can't have volume "logs" ← a node can attach 1 volume, and a slot is held by db.main[0] on node "n3" ⇒ stop: `},
		"nearly full": {func(c *cluster) {
			c.do(&structs.ReportHealth{Node: "n3", Reports: []structs.HealthReport{{
				Volume: key("data"), Generation: c.attachment("db-0").Generation, Symptoms: []structs.Symptom{{Kind: structs.ConditionNearlyFull, Message: "97%"}},
			}}})
		}, "db", `with 1 volume mounted ← volume "data" is nearly full on node "n3": 97% ⇒ other: expand it, or delete data`},
		"hold": {func(c *cluster) {
			c.do(&structs.Reserve{Release: []structs.OwnerID{"db-0"}, Requests: []structs.Request{replica("urgent", 0, "n1", "data")}, HoldFor: time.Hour})
			c.failClaim("db-0", failure("busy"))
		}, "urgent", `volume "data" is held by db.main[0], releasing ← the unmount by plugin "disk" on node "n3" is failing {busy} ⇒ repair-plugin: `},
	} {
		t.Run(name, func(t *testing.T) {
			c := withHolder(t)
			c.register(volume("logs", structs.MultiNodeMultiWriter))
			c.reserve(replica("web", 0, "n1", "logs"))
			test.arrange(c)
			if got := c.why(test.who); !strings.Contains(got, test.want) {
				t.Errorf("got  %s\nwant %s", got, test.want)
			}
		})
	}
}

func TestWhyAdvisesAPlainFenceOnlyWhereTheStateTakesOne(t *testing.T) {
	c := newCluster(t)
	c.report("n1", structs.PluginReport{Healthy: true})
	c.register(volume("nfs", structs.SingleNodeWriter))
	c.run(replica("db", 0, "n1", "nfs"))
	c.silent.Store(structs.NodeID("n1"), true)
	equal(t, c.ask(query.Why, query.Filter{Allocation: "db"}).Why.Remedy.Action, query.ActionFenceOff)
}

func TestNobodyIsToldToStartAnAgentThatIsKeptOut(t *testing.T) {
	c := withHolder(t)
	c.Service = query.NewService(query.Config{
		Store: c.Store, SilentSince: func(structs.NodeID) time.Time { return time.Unix(1, 0) },
		Problems: func() []structs.Problem {
			return []structs.Problem{{Kind: structs.ProblemCertificateRefused, Node: "n3", Message: "its name is revoked"}}
		},
	})
	if got := c.why("db"); !strings.HasSuffix(got, `node "n3" has been silent ← its name is revoked ⇒ fence: fence node "n3" if it is off`) {
		t.Error(got)
	}
	equal(t, c.names(query.Request{Subject: query.Problems, Filter: query.Filter{Node: "n3"}}, nil), []string{"its name is revoked"})
}

func TestUnhealthyPluginThatRunsGivesItsOwnError(t *testing.T) {
	c := newCluster(t)
	c.report("n1", structs.PluginReport{Message: "Probe: Unauthenticated: bad token"})
	spec := volume("new", structs.SingleNodeWriter)
	spec.ExternalID = ""
	c.register(spec)
	refusal, _ := errors.AsType[*structs.Refusal](c.refused(replica("db", 0, "", "new")))
	if reason := refusal.Reasons[0]; !strings.HasSuffix(reason.Message, `it runs on node "n1", and is unhealthy: Probe: Unauthenticated: bad token`) ||
		reason.Fix != "repair the plugin's controller" {
		t.Errorf("the refusal says %q, and %q", reason.Message, reason.Fix)
	}
	const root = `volume "new" has been waiting for its creation ← plugin "disk" is unhealthy on node "n1": Probe: Unauthenticated: bad token ` +
		`⇒ repair-plugin: repair or restart plugin "disk" on node "n1"`
	equal(t, c.why("db"), `db.main[0] was refused, and can't have volume "new" ← `+root)
	equal(t, chain(&c.ask(query.OneVolume, query.Filter{Volume: "new"}).Volume.Advice[0]), root)
}

func TestWhyJudgesAnOldRefusalAnewAndForgetsItOnceItIsPlaced(t *testing.T) {
	c := withHolder(t)
	_ = c.refused(replica("new", 0, "", "data"))
	c.do(&structs.ForgetAttachment{Attachment: c.attachment("db-0").Key()})
	if got := c.why("new"); !strings.HasSuffix(got, "and would fit now ⇒ place: place new.main[0] again") {
		t.Error(got)
	}
	if _, err := c.Place(t.Context(), replica("new", 0, "", "data"), scheduler.Options{}); err != nil {
		t.Fatal(err)
	}
	c.release("new-0")
	if _, err := c.Query(t.Context(), query.Request{Subject: query.Why, Filter: query.Filter{Allocation: "new"}}); !errors.Is(err, structs.ErrNotFound) {
		t.Errorf("got %v", err)
	}
}

func TestWhyKeepsTheRefusalOfAFilterThatItCannotRun(t *testing.T) {
	c := withHolder(t)
	_, _ = c.Place(t.Context(), replica("new", 0, ""), scheduler.Options{Filter: func(*structs.Request, *structs.NodeFacts) bool { return false }})
	equal(t, c.why("new"), `new.main[0] was refused, and can't have a node ← the host's filter leaves no node to choose from ⇒ other: add a node that it allows`)
}

func TestWhyOfAJobTakesTheAllocationThatNeedsAHand(t *testing.T) {
	c := newCluster(t, "n1")
	c.register(volume("logs", structs.MultiNodeMultiWriter))
	for i := range 3 {
		c.run(replica("web", i, "n1", "logs"))
	}
	c.release("web-0")
	c.release("web-2")
	c.failClaim("web-2", failure("busy"))
	equal(t, c.ask(query.Why, query.Filter{Allocation: "web"}).Why.Owner.ID, "web-2")
	_, err := c.Query(t.Context(), query.Request{Subject: query.Why, Filter: query.Filter{Allocation: "web", Namespace: "other"}})
	equal(t, errors.Is(err, structs.ErrNotFound), true)
}

func TestPlacerRemembersOnlyItsLastRefusals(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, "n1")
		for call := range 5 {
			requests := make([]structs.Request, 700)
			for i := range requests {
				requests[i] = replica("job", call*700+i, "", "missing")
			}
			if _, err := c.PlaceAll(context.Background(), requests, scheduler.Options{}); err != nil {
				t.Fatal(err)
			}
			time.Sleep(time.Second)
		}
		if kept := c.Placer.Internal(private.Access{}).Refused(); len(kept) < 1024 || len(kept) >= 2048 || kept[0].Request.Owner.Index != 2800 {
			t.Errorf("it keeps %d, the first of which is %s", len(kept), kept[0].Request.Owner)
		}
	})
}
