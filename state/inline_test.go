package state_test

import (
	"testing"

	"github.com/volclaim/volclaim/structs"
)

func inlineRequest(owner structs.OwnerID, node structs.NodeID, id structs.VolumeID, size string) *structs.Request {
	template := newDisk("")
	template.Inline, template.Context = true, map[string]string{"size": size}
	r := request(owner, node, id)
	r.Volumes[0].Template, r.Volumes[0].Ephemeral = &template, true
	return &r
}

func templatesOf(r *structs.Request) *structs.RegisterVolumes {
	return &structs.RegisterVolumes{Volumes: r.TemplateVolumes(), KeepExisting: true}
}

func reserving(r *structs.Request) *structs.Reserve {
	return &structs.Reserve{Requests: []structs.Request{*r}}
}

func TestInlineVolumeNeedsNoControllerOrSlotAndEndsWithItsOwner(t *testing.T) {
	c := newCluster(t, disk("data"))
	full := diskOn("i-1")
	full.MaxVolumes = 1
	r := inlineRequest("web", "n1", "scratch", "1")
	c.do(reportAs("first", "n1", full), reserve("db", "n1", "data"), templatesOf(r), reserving(r))
	a := c.attachment("scratch", "n1")
	if a.State != structs.AttachmentAttached || a.Features.Has(structs.FeatureStage) || a.ExternalID == "" || a.Context["size"] != "1" {
		t.Fatalf("the attachment is %+v", a)
	}
	equal(t, c.Snapshot().Node("n1").Attached("disk"), 1)
	c.fails(&structs.CreateSnapshot{Volume: key("scratch"), ID: "monday"}, structs.ErrConflict, "is inline")
	c.fails(&structs.ExpandVolume{Volume: key("scratch"), Capacity: structs.CapacityRange{MinBytes: 9}}, structs.ErrConflict, "is inline")
	c.do(release("web"))
	equal(t, c.volume("scratch"), nil)
}

func TestInlineVolumeFollowsItsTemplateUntilItIsClaimed(t *testing.T) {
	c := newCluster(t, disk("data"))
	mistyped, corrected := inlineRequest("web", "n1", "scratch", "1"), inlineRequest("web", "n1", "scratch", "2")
	c.do(templatesOf(mistyped))
	c.refuses(reserving(corrected), structs.CodeVolumeNotReady)
	c.do(templatesOf(corrected), reserving(corrected), templatesOf(mistyped))
	equal(t, c.attachment("scratch", "n1").Context["size"], "2")
	c.fails(reserving(mistyped), structs.ErrConflict, "release it first")

	// A volume that merely has the name is never handed out in its place.
	other := inlineRequest("batch", "n1", "data", "1")
	c.do(templatesOf(other))
	c.refuses(reserving(other), structs.CodeVolumeNotReady)
}

func TestClaimThatAnOlderAgentWouldGetWrongStaysOffIt(t *testing.T) {
	grouped := request("web", "n1", "data")
	grouped.Volumes[0].Publish = &structs.PublishOptions{FSGroup: &structs.FSGroup{GID: 2000}}
	for name, r := range map[structs.ClaimName]*structs.Request{"data": &grouped, "scratch": inlineRequest("web", "n1", "scratch", "1")} {
		c := newCluster(t, disk("data"))
		c.do(report("n1", diskOn("i-1")), templatesOf(r))
		c.refuses(reserving(r), structs.CodeNodeOutdated)
		c.do(reportAs("first", "n1", diskOn("i-1")), reserving(r))
		if ref := c.attachment(structs.VolumeID(name), "n1").Ref(); name == "data" {
			c.do(&structs.BeginAttach{Attachment: ref}, &structs.FinishAttach{Attachment: ref})
		}
		// The agent goes back to the older build.
		c.fails(&structs.BeginPublish{Claim: c.claim("web", name).Ref()}, structs.ErrStale, "too old")
		c.do(&structs.BeginPublish{Claim: c.claim("web", name).Ref(), Agent: "first"})
	}
}

func TestHeldClaimRefusesOtherPublishOptions(t *testing.T) {
	c := newCluster(t, disk("data"))
	asking := func(gid uint32) *structs.Reserve {
		command := reserve("web", "n1", "data")
		command.Requests[0].Volumes[0].Publish = &structs.PublishOptions{FSGroup: &structs.FSGroup{GID: gid}}
		return command
	}
	c.do(asking(1), asking(1))
	c.fails(asking(2), structs.ErrConflict, "release it first")
	c.fails(asking(1<<31), structs.ErrInvalid, "group is above")
}

func TestPodsNameAloneKeepsNoClaimOffAnOlderAgent(t *testing.T) {
	c, r := newCluster(t, disk("data")), request("web", "n1", "data")
	r.Volumes[0].Publish = &structs.PublishOptions{Pod: structs.Pod{Name: "web"}}
	c.do(report("n1", diskOn("i-1")), reserving(&r))
	equal(t, c.claim("web", "data").Publish.Pod.Name, "web")
}
