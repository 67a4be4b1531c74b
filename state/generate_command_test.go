package state_test

import (
	"slices"

	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
)

// everyKind has at least one entry for each type of command.
func (c chooser) everyKind() []func() structs.Command {
	return slices.Concat(c.operatorCommands(), c.diskCommands(), c.nodeCommands(), c.foreignCommands(), c.controllerCommands(), c.healthCommands())
}

func (c chooser) operatorCommands() []func() structs.Command {
	return []func() structs.Command{
		func() structs.Command {
			amended := c.volume().Spec
			amended.Capacity.MinBytes, amended.Secrets = c.size(), rarely(c, password("three"))
			amended.MutableParameters, amended.AttributesClass = c.tuning(), rarely[structs.ClassID](c, "gold")
			if c.oneIn(6) {
				amended.Parameters = c.tuning()
			}
			return &structs.RegisterVolumes{Volumes: []structs.VolumeSpec{amended, c.spec()}[:1+c.number(2)], KeepExisting: c.oneIn(5)}
		},
		func() structs.Command { return &structs.DeregisterVolume{Volume: c.volume().Key()} },
		func() structs.Command { return &structs.DeleteVolume{Volume: c.volume().Key(), Destroy: c.oneIn(2)} },
		func() structs.Command {
			return &structs.ExpandVolume{Volume: c.volume().Key(), Capacity: structs.CapacityRange{MinBytes: c.size()}}
		},
		func() structs.Command { return &structs.PauseVolume{Volume: c.volume().Key(), Paused: c.oneIn(3)} },
		func() structs.Command {
			return &structs.RegisterClass{Class: structs.Class{
				ID: c.class(), Default: c.oneIn(2), Plugin: c.plugin(), Topologies: c.zones(), Binding: rarely(c, structs.BindOnFirstUse),
				Secrets: rarely(c, password("class")),
			}}
		},
		func() structs.Command { return &structs.DeregisterClass{Class: c.class()} },
		func() structs.Command {
			quota := structs.Quota{Namespace: c.volume().Spec.Namespace, Volumes: rarely(c, structs.AtMost(c.number(5)))}
			if c.oneIn(2) {
				quota.Bytes = structs.ByteLimit{Bounded: true, Max: c.size() + c.size()}
			}
			return &structs.SetQuotas{Quotas: []structs.Quota{quota}}
		},
		func() structs.Command {
			revocation := pick(c, structs.Revocation{Holder: "node/n1"}, structs.Revocation{Serial: "1f"})
			return &structs.Revoke{Revocations: []structs.Revocation{revocation}, Undo: c.oneIn(3)}
		},
		func() structs.Command { return &structs.DeregisterClass{Class: "gold", Kind: c.classOfAKind().Kind} },
		func() structs.Command {
			return &structs.RegisterDrivers{Drivers: []structs.Driver{{Plugin: c.plugin(), SkipAttach: c.oneIn(3), PodInfo: c.oneIn(2)}}}
		},
		func() structs.Command {
			return &structs.CreateSnapshot{Volume: c.volume().Key(), ID: name[structs.SnapshotID](c, "monday", "friday")}
		},
		func() structs.Command {
			return &structs.DeleteSnapshot{Snapshot: c.snapshot().Key, Destroy: c.oneIn(4)}
		},
		func() structs.Command {
			return &structs.RegisterSnapshots{Snapshots: []structs.SnapshotSpec{c.snapshotSpec()}}
		},
		func() structs.Command {
			return &structs.ModifyVolume{Volume: c.volume().Key(), Parameters: c.tuning(), AttributesClass: rarely[structs.ClassID](c, "gold")}
		},
		func() structs.Command { return &structs.RegisterClass{Class: c.classOfAKind()} },
		func() structs.Command { return &structs.Reserve{Requests: []structs.Request{c.request(), c.request()}} },
		func() structs.Command { return c.commit() },
		func() structs.Command { return c.reportSteps() },
		func() structs.Command { return &structs.ExpireHolds{AsOf: row(c, (*state.Snapshot).Holds).Until} },
		func() structs.Command {
			return &structs.SelectNode{Node: c.node(), Volumes: []structs.VolumeKey{c.volume().Key()}}
		},
		func() structs.Command { return &structs.Release{Owners: []structs.OwnerID{c.owner(), c.owner()}} },
		func() structs.Command {
			return &structs.ReleaseOrphans{Alive: []structs.OwnerID{c.owner(), c.owner()}, AsOf: pick(c, c.now, c.past).Index()}
		},
		func() structs.Command { return &structs.DrainNode{Node: c.node(), Draining: c.oneIn(3)} },
		func() structs.Command { return &structs.RemoveNode{Node: c.node()} },
		func() structs.Command {
			return &structs.FenceNode{Node: c.node(), Reason: name(c, structs.FenceOff, structs.FenceOperator, structs.FenceTimeout)}
		},
		func() structs.Command { return &structs.ForgetClaim{Claim: c.claim().Key()} },
		func() structs.Command { return &structs.ForgetAttachment{Attachment: c.attachment().Key()} },
		func() structs.Command { return &structs.ForgetVolume{Volume: c.volume().Key()} },
		func() structs.Command { return &structs.ForgetSnapshot{Snapshot: c.snapshot().Key} },
		func() structs.Command {
			return &structs.MarkRestored{Epoch: pick(c, 0, c.now.Epoch(), c.now.Epoch()+1000, 1<<64-1)}
		},
		func() structs.Command { return &structs.RaiseLevel{To: pick(c, 0, 1, structs.NewestLevel())} },
	}
}

func (c chooser) nodeCommands() []func() structs.Command {
	return []func() structs.Command{
		func() structs.Command { return &structs.ReportNodes{Nodes: []structs.NodeReport{c.report(c.node())}} },
		func() structs.Command { return &structs.BeginPublish{Claim: c.claim().Ref(), Agent: c.agent()} },
		func() structs.Command { return &structs.FinishPublish{Claim: c.claim().Ref()} },
		func() structs.Command { return &structs.FailClaim{Claim: c.claim().Ref(), Failure: c.failure()} },
		func() structs.Command { return &structs.FinishUnpublish{Claim: c.claim().Ref()} },
		func() structs.Command {
			a := c.attachment()
			return &structs.FinishUnstage{Attachment: a.Ref(), Staging: a.Staging}
		},
		func() structs.Command {
			return &structs.FinishNodeExpand{Attachment: c.attachment().Ref(), Bytes: c.size()}
		},
		func() structs.Command {
			return &structs.Rejoin{Node: c.node(), Challenge: structs.Generation(c.number(30))}
		},
	}
}

func (c chooser) controllerCommands() []func() structs.Command {
	return []func() structs.Command{
		func() structs.Command { return &structs.BeginAttach{Attachment: c.attachment().Ref()} },
		func() structs.Command {
			return &structs.FinishAttach{Attachment: c.attachment().Ref(), Unsure: c.oneIn(2)}
		},
		func() structs.Command {
			return &structs.FinishDetach{Attachment: c.attachment().Ref(), Unsure: c.oneIn(2)}
		},
		func() structs.Command {
			a := c.attachment()
			return &structs.FailAttachment{Attachment: a.Ref(), State: a.State, Failure: c.failure(), Unsure: c.oneIn(2)}
		},
		func() structs.Command {
			if a := c.attachment(); c.oneIn(2) {
				return &structs.BeginSweep{Action: structs.MendAttach, Attachment: a.Key(), CSINode: a.CSINode, AsOf: c.past.Index()}
			}
			stray := structs.AttachmentKey{Volume: c.volume().Key(), Node: c.node()}
			return &structs.BeginSweep{
				Action: structs.MendDetach, Attachment: stray, CSINode: structs.CSINodeID(stray.Node), AsOf: c.past.Index(), NoOtherSystem: true,
			}
		},
		func() structs.Command {
			return &structs.FinishSweep{Attachment: row(c, (*state.Snapshot).Sweeps).Ref()}
		},
		func() structs.Command {
			return &structs.BeginCreate{Volume: c.volume().Ref(), NewCall: c.level() > 0 && c.oneIn(2)}
		},
		func() structs.Command {
			v := c.volume()
			return &structs.FinishCreate{Volume: v.Ref(), Node: v.Status.Node, ExternalID: c.disk(), Topologies: c.zones(), CapacityBytes: c.size()}
		},
		func() structs.Command {
			v := c.volume()
			return &structs.FinishValidate{Volume: v.Ref(), Capabilities: v.Spec.Capabilities, Rejection: pick(c, nil, new(c.failure()))}
		},
		func() structs.Command {
			return &structs.FinishExpand{Volume: c.volume().Ref(), CapacityBytes: c.size(), OnNodes: c.oneIn(2)}
		},
		func() structs.Command { return &structs.FinishDelete{Volume: c.volume().Ref()} },
		func() structs.Command {
			v := c.volume()
			return &structs.FailVolume{
				Volume: v.Ref(), State: v.Status.State, Failure: c.failure(), NoRoomOn: pick(c, "", v.Status.Node),
				Answer: structs.CreateAnswer{Call: v.Status.Calls.Begun, Refused: v.Status.Calls.Begun > 0 && c.oneIn(2)},
			}
		},
		func() structs.Command { return &structs.RetrySites{Volume: c.volume().Ref()} },
		func() structs.Command {
			return &structs.ReportRoom{Nodes: []structs.NodeID{c.node()}, Room: structs.Room{Plugin: c.plugin(), Bytes: c.size()}}
		},
		func() structs.Command {
			return &structs.FinishSnapshot{Snapshot: c.snapshot().Ref(), ExternalID: c.disk(), Ready: c.oneIn(2)}
		},
		func() structs.Command { return groupStep(c.now, c.snapshot()) },
		func() structs.Command { return &structs.FinishModify{Volume: c.volume().Ref(), Parameters: c.tuning()} },
		func() structs.Command { return &structs.FinishSnapshotDelete{Snapshot: c.snapshot().Ref()} },
		func() structs.Command {
			s := c.snapshot()
			return &structs.FailSnapshot{Snapshot: s.Ref(), State: s.State, Failure: c.failure()}
		},
	}
}

func (c chooser) tuning() map[string]string {
	return pick(c, nil, nil, map[string]string{"iops": "1"}, map[string]string{"iops": "2"})
}

func (c chooser) classOfAKind() structs.Class {
	class := structs.Class{
		ID: "gold", Kind: pick(c, structs.ClassForAttributes, structs.ClassForSnapshots, structs.ClassForGroupSnapshots),
		Plugin: c.plugin(), Parameters: c.tuning(),
	}
	if class.Kind != structs.ClassForAttributes {
		class.Default, class.Secrets = c.oneIn(2), rarely(c, password("class"))
	}
	return class
}

func (c chooser) snapshotSpec() structs.SnapshotSpec {
	spec := structs.SnapshotSpec{
		ID: name[structs.SnapshotID](c, "monday", "friday"), Secrets: rarely(c, password("own")), Reclaim: rarely(c, structs.ReclaimRetain),
		Class: rarely[structs.ClassID](c, "gold"),
	}
	switch c.number(3) {
	case 0:
		spec.Volume = c.volume().Spec.ID
	case 1:
		spec.Volumes = []structs.VolumeID{c.volume().Spec.ID, c.volume().Spec.ID}
	default:
		spec.Plugin, spec.ExternalID, spec.Class = c.plugin(), c.disk(), ""
	}
	return spec
}
