package state_test

import (
	"slices"

	"github.com/volclaim/volclaim/internal/private"
	"github.com/volclaim/volclaim/query"
	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
)

func growthShapes() []growthShape {
	return slices.Concat(shareShapes(), diskShapes(), classShapes(), claimShapes(), operatorShapes())
}

// nthShare is one of an NFS server's shares, which only their contexts tell apart.
func nthShare(i int) structs.VolumeSpec {
	return with(shared(nthVolume(i)), func(v *structs.VolumeSpec) {
		v.Plugin, v.ExternalID, v.Context = "nfs", "server", map[string]string{"server": "nfs.example.com", "share": nth[string]("/exports/", i)}
	})
}

// nthName is the name that one share has in the nth namespace.
func nthName(i int) structs.VolumeSpec {
	return with(nthShare(0), func(v *structs.VolumeSpec) {
		v.Namespace, v.MaxWriters = nth[structs.Namespace]("ns", i), structs.AtMost(1_000_000-i)
	})
}

func nthDisk(i int) structs.VolumeSpec { return disk(nthVolume(i)) }

func deleteNth(i int) structs.Command { return deleteVolume(nthVolume(i)) }

func (g *growthRig) expectVolumes(want int) {
	g.tb.Helper()
	g.expect("volumes", len(slices.Collect(g.Snapshot().Volumes())), want)
}

func shareShapes() []growthShape {
	return []growthShape{
		{"register-shares", 1000, func(g *growthRig) func() { return func() { g.registerEach(nthShare) } }},
		{"restore-shares", 500, func(g *growthRig) func() {
			g.registerEach(nthShare)
			return func() {
				if _, err := state.Build(rowsOf(g.Snapshot().Rows())); err != nil {
					g.tb.Fatal(err)
				}
			}
		}},
		{"delete-shares", 500, func(g *growthRig) func() {
			g.registerEach(nthShare)
			return func() { g.each(deleteNth) }
		}},
		{"second-names", 300, func(g *growthRig) func() {
			g.do(report("n1", nfsPlugin()))
			return func() {
				g.registerEach(nthName)
				g.each(func(i int) structs.Command {
					command := reserve(nthOwner(i), "n1", nthVolume(0))
					command.Requests[0].Owner.Namespace = nthName(i).Namespace
					return command
				})
				g.registerEach(nthName)
				// The first name goes last: each other's row points to it, and would be written again.
				for i := g.n - 1; i >= 0; i-- {
					g.do(release(nthOwner(i)), &structs.DeleteVolume{Volume: new(nthName(i)).Key()})
				}
				g.expectVolumes(0)
			}
		}},
		{"delete-templated", 300, func(g *growthRig) func() {
			g.level = 1
			g.do(report("n1", diskPlugin()))
			g.registerEach(func(i int) structs.VolumeSpec {
				return with(newDisk(nthVolume(i)), func(v *structs.VolumeSpec) {
					v.Parameters = map[string]string{"subDir": "${pvc.metadata.name}", "share": nth[string]("/exports/", i)}
				})
			})
			g.settleVolumes()
			g.level = structs.NewestLevel()
			g.do(&structs.RaiseLevel{To: g.level})
			return func() { g.each(deleteNth) }
		}},
	}
}

// settleVolumes plays the controller for the volumes.
func (g *growthRig) settleVolumes() {
	for {
		var steps []structs.Command
		for v := range g.Snapshot().UnsettledVolumes() {
			if step := volumeStep(g.Snapshot(), v); step != nil {
				steps = append(steps, step)
			}
		}
		if g.do(steps...); len(steps) == 0 {
			return
		}
	}
}

func diskShapes() []growthShape {
	free := func(i int) structs.DiskSpec { return freeDisk(nth[structs.DiskID]("d", i), int64(i+1)) }
	asking := func(i int) structs.VolumeSpec { return anyDisk(nthVolume(i), 1) }
	expectBound := func(g *growthRig) {
		unbound := func(d *structs.Disk) bool { return d.State != structs.DiskBound }
		g.expect("bound disks", len(slices.DeleteFunc(slices.Collect(g.Snapshot().Disks()), unbound)), g.n)
	}
	return []growthShape{
		{"bind-to-disks", 300, func(g *growthRig) func() {
			g.do(offer(times(g.n, free)...))
			return func() {
				g.registerEach(asking)
				expectBound(g)
			}
		}},
		{"disks-for-waiting", 300, func(g *growthRig) func() {
			g.registerEach(asking)
			return func() {
				g.each(func(i int) structs.Command { return offer(free(i)) })
				expectBound(g)
			}
		}},
		{"shares-as-disks", 200, func(g *growthRig) func() {
			share := func(i int) structs.DiskSpec {
				return structs.DiskSpec{ID: nth[structs.DiskID]("d", i), Volume: nthShare(i)}
			}
			return func() {
				g.do(offer(times(g.n/2, share)...))
				g.registerEach(nthShare)
				g.do(offer(times(g.n, share)...))
				expectBound(g)
				g.each(deleteNth)
			}
		}},
		{"first-use", 200, func(g *growthRig) func() {
			g.reportEach(diskPlugin())
			g.do(offer(times(g.n, func(i int) structs.DiskSpec {
				spec := free(i)
				spec.Volume.Node = nthNode(i)
				return spec
			})...))
			g.registerEach(func(i int) structs.VolumeSpec { return with(asking(i), onFirstUse) })
			return func() {
				g.each(func(i int) structs.Command { return reserve(nthOwner(i), nthNode(g.n-1-i), nthVolume(i)) })
				expectBound(g)
			}
		}},
		{"quota", 200, func(g *growthRig) func() {
			g.do(report("n1", diskPlugin()), quotaOf(g.n, int64(g.n)))
			return func() {
				g.registerEach(func(i int) structs.VolumeSpec { return ofSize(newDisk(nthVolume(i)), 1) })
				g.settleVolumes()
				g.each(deleteNth)
				g.settleVolumes()
				g.expectVolumes(0)
			}
		}},
		{"room", 200, func(g *growthRig) func() {
			g.reportEach(inZone("a"))
			g.registerEach(func(i int) structs.VolumeSpec { return unplaced(nthVolume(i), 1) })
			room := func(bytes int) structs.Command {
				return &structs.ReportRoom{Nodes: times(g.n, nthNode), Room: structs.Room{Plugin: "disk", Bytes: int64(bytes)}}
			}
			return func() {
				g.do(room(g.n + 1))
				g.each(func(i int) structs.Command { return selectFor(nthNode(i), nthVolume(i)) })
				g.settleVolumes()
				g.do(room(1))
			}
		}},
	}
}

func classShapes() []growthShape {
	snapshotOf := func(i int) structs.SnapshotSpec {
		return structs.SnapshotSpec{ID: nth[structs.SnapshotID]("s", i), Volume: nthVolume(i)}
	}
	finishSnapshots := func(g *growthRig) {
		var steps []structs.Command
		for s := range g.Snapshot().UnsettledSnapshots() {
			if step := groupStep(g.Snapshot(), s); len(step.Members) > 0 {
				steps = append(steps, step)
			} else {
				steps = append(steps, &step.Group)
			}
		}
		g.do(steps...)
	}
	return []growthShape{
		{"default-classes", 1000, func(g *growthRig) func() {
			return func() {
				g.each(func(i int) structs.Command { return class(nth[structs.ClassID]("c", i), true) })
				g.registerEach(func(i int) structs.VolumeSpec { return ofClass(nthVolume(i), "") })
			}
		}},
		{"snapshot-classes", 500, func(g *growthRig) func() {
			g.registerEach(nthDisk)
			g.do(declare(times(g.n, snapshotOf)...))
			return func() {
				g.each(func(i int) structs.Command {
					return &structs.RegisterClass{Class: structs.Class{ID: nth[structs.ClassID]("c", i), Kind: structs.ClassForSnapshots, Plugin: "disk", Default: true}}
				})
			}
		}},
		{"attributes-class", 500, func(g *growthRig) func() {
			g.do(attributesClass("gold", iops("1")))
			g.registerEach(func(i int) structs.VolumeSpec { return gold(nthDisk(i)) })
			return func() { g.do(attributesClass("gold", iops("2"))) }
		}},
		{"delete-beside-snapshots", 1000, func(g *growthRig) func() {
			g.registerEach(nthDisk)
			g.do(declare(times(g.n, snapshotOf)...))
			finishSnapshots(g)
			return func() { g.each(deleteNth) }
		}},
		{"snapshot-groups", 400, func(g *growthRig) func() {
			const members = 4
			g.registerEach(nthDisk)
			return func() {
				g.do(declare(times(g.n/members, func(i int) structs.SnapshotSpec {
					return structs.SnapshotSpec{ID: snapshotOf(i).ID, Volumes: times(members, func(j int) structs.VolumeID { return nthVolume(i*members + j) })}
				})...))
				finishSnapshots(g)
			}
		}},
	}
}

// eachClaim applies a command for each claim, by owner.
func (g *growthRig) eachClaim(command func(*structs.Claim) structs.Command) {
	g.tb.Helper()
	claims := slices.Collect(g.Snapshot().Claims())
	g.do(times(len(claims), func(i int) structs.Command { return command(claims[i]) })...)
}

func (g *growthRig) eachAttachment(command func(*structs.Attachment) structs.Command) {
	g.tb.Helper()
	all := slices.Collect(g.Snapshot().Attachments())
	g.do(times(len(all), func(i int) structs.Command { return command(all[i]) })...)
}

func (g *growthRig) attachAll() {
	g.eachAttachment(func(a *structs.Attachment) structs.Command { return &structs.BeginAttach{Attachment: a.Ref()} })
	g.eachAttachment(func(a *structs.Attachment) structs.Command { return &structs.FinishAttach{Attachment: a.Ref()} })
}

func (g *growthRig) publishAll() {
	g.attachAll()
	g.eachClaim(func(c *structs.Claim) structs.Command { return &structs.BeginPublish{Claim: c.Ref()} })
	g.eachClaim(func(c *structs.Claim) structs.Command { return &structs.FinishPublish{Claim: c.Ref()} })
}

// cleanUpAll plays the nodes and the controller until all claims, which must be releasing, have gone.
func (g *growthRig) cleanUpAll(unsure bool) {
	g.eachClaim(func(c *structs.Claim) structs.Command { return &structs.FinishUnpublish{Claim: c.Ref()} })
	g.eachAttachment(func(a *structs.Attachment) structs.Command {
		return &structs.FinishUnstage{Attachment: a.Ref(), Staging: a.Staging}
	})
	g.eachAttachment(func(a *structs.Attachment) structs.Command {
		return &structs.FinishDetach{Attachment: a.Ref(), Unsure: unsure}
	})
}

func (g *growthRig) expectClaims(want int) {
	g.tb.Helper()
	g.expect("claims", len(slices.Collect(g.Snapshot().Claims())), want)
}

// oneDiskEach gives each of n owners on n1 a volume.
func (g *growthRig) oneDiskEach() {
	g.do(reportAs("agent", "n1", diskPlugin()))
	g.registerEach(nthDisk)
	g.each(func(i int) structs.Command { return reserve(nthOwner(i), "n1", nthVolume(i)) })
}

func claimShapes() []growthShape {
	commit := func(partial bool) func(g *growthRig) func() {
		return func(g *growthRig) func() {
			g.do(report("n1", diskPlugin()))
			g.registerEach(nthDisk)
			// In a partial commit, every second step is refused.
			steps, want := times(g.n, func(i int) structs.Reserve { return *reserve(nthOwner(i), "n1", nthVolume(i)) }), g.n
			for i := 1; partial && i < g.n; i += 2 {
				steps[i], want = *reserve(nthOwner(i), "n1", nthVolume(i-1)), want-1
			}
			return func() {
				g.Apply(state.Entry{Index: g.Snapshot().Index() + 1, Proposal: structs.Proposal{Command: &structs.Commit{Steps: steps, Partial: partial}}})
				g.expectClaims(want)
			}
		}
	}
	return []growthShape{
		{"commit", 500, commit(false)},
		{"partial-commit", 300, commit(true)},
		{"claims-on-one-node", 500, func(g *growthRig) func() {
			g.do(report("n1", diskPlugin()), register(shared("data")))
			return func() {
				g.each(func(i int) structs.Command { return reserve(nthOwner(i), "n1", "data") })
				g.publishAll()
				g.do(release(times(g.n, nthOwner)...))
				g.cleanUpAll(false)
				g.expectClaims(0)
			}
		}},
		{"volumes-of-one-owner", 100, func(g *growthRig) func() {
			g.do(report("n1", diskPlugin()))
			g.registerEach(func(i int) structs.VolumeSpec {
				return with(nthDisk(i), func(v *structs.VolumeSpec) { v.Owner = "db" })
			})
			return func() {
				g.do(reserve("db", "n1", times(g.n, nthVolume)...))
				g.publishAll()
				g.do(release("db"))
				g.cleanUpAll(false)
				g.expectVolumes(0)
			}
		}},
		{"host-volumes", 300, func(g *growthRig) func() {
			g.reportEach(structs.PluginReport{ID: structs.HostPlugin, Healthy: true})
			return func() {
				g.registerEach(func(i int) structs.VolumeSpec {
					return hostDirectory(structs.VolumeID("data").On(nthNode(i)), nthNode(i), "/srv/data")
				})
				g.each(func(i int) structs.Command {
					command := reserve(nthOwner(i), nthNode(i), "data")
					command.Requests[0].Volumes[0].Host, command.Requests[0].Volumes[0].Sticky = true, true
					return command
				})
			}
		}},
		{"holds", 200, func(g *growthRig) func() {
			g.do(report("n1", diskPlugin()), register(writers(g.n, "data")))
			g.each(func(i int) structs.Command { return reserve(nthOwner(i), "n1", "data") })
			g.publishAll()
			next := func(i int) *structs.Reserve { return reserve(nthOwner(g.n+i), "n1", "data") }
			return func() {
				g.each(func(i int) structs.Command { return preempt(next(i), nthOwner(i)) })
				g.expect("holds", len(slices.Collect(g.Snapshot().Holds())), g.n)
				g.cleanUpAll(false)
				g.each(func(i int) structs.Command { return next(i) })
			}
		}},
		{"victims", 300, func(g *growthRig) func() {
			g.do(report("n1", diskPlugin()), register(writers(g.n, "data")))
			g.each(func(i int) structs.Command { return reserve(nthOwner(i), "n1", "data") })
			return func() {
				victims, err := g.Snapshot().Internal(private.Access{}).Victims(new(request("urgent", "n1", "data")), false, nil)
				if err != nil {
					g.tb.Fatal(err)
				}
				g.expect("victims", len(victims), 1)
			}
		}},
		{"updates", 200, func(g *growthRig) func() {
			g.oneDiskEach()
			g.publishAll()
			return func() {
				g.each(func(i int) structs.Command {
					command := reserve(nthOwner(i), "n1", nthVolume(i))
					command.Requests[0].Exact, command.Requests[0].Volumes[0].Name = true, "renamed"
					return command
				})
				g.expect("holds", len(slices.Collect(g.Snapshot().Holds())), g.n)
				g.cleanUpAll(false)
				g.expectClaims(g.n)
			}
		}},
		{"adoption", 300, func(g *growthRig) func() {
			// The adopted mounts are of one volume, beside as many detaches that are to be repeated.
			g.oneDiskEach()
			g.publishAll()
			g.do(release(times(g.n, nthOwner)...))
			g.cleanUpAll(true)
			g.do(register(shared("data")))
			named := func(c *structs.Claim) structs.OwnerClaims {
				return structs.OwnerClaims{Node: "n1", Agent: "agent", Claims: []structs.ClaimRef{c.Ref()}}
			}
			return func() {
				g.each(func(i int) structs.Command { return reserveForeign(nthOwner(i), "data") })
				g.eachClaim(func(c *structs.Claim) structs.Command { return &structs.BeginAdopt{Of: named(c)} })
				g.attachAll()
				alone := []structs.Generation{g.Snapshot().Attachment(structs.AttachmentKey{Volume: key("data"), Node: "n1"}).Foreign}
				g.eachClaim(func(c *structs.Claim) structs.Command { return &structs.FinishAdopt{Of: named(c), Alone: alone} })
				g.eachClaim(func(c *structs.Claim) structs.Command { return handBack(named(c)) })
				g.do(release(times(g.n, nthOwner)...))
				// The last stays until the node has unstaged.
				g.expectClaims(1)
			}
		}},
	}
}

func operatorShapes() []growthShape {
	sicken := func(g *growthRig) {
		g.eachAttachment(func(a *structs.Attachment) structs.Command {
			return mountHealth(a, symptoms("a path is down", structs.ConditionDegraded))
		})
	}
	oneVolumeOnEachNode := func(g *growthRig) {
		g.reportEach(diskPlugin())
		g.do(register(shared("data")))
		g.each(func(i int) structs.Command { return reserve(nthOwner(i), nthNode(i), "data") })
	}
	page := func(subject query.Subject) func(g *growthRig) func() {
		return func(g *growthRig) func() {
			oneVolumeOnEachNode(g)
			sicken(g)
			return func() {
				rows := 0
				for page, err := range query.Pages(g.tb.Context(), query.OfSnapshot(g.Snapshot()), query.Request{Subject: subject, Limit: 20}) {
					if err != nil {
						g.tb.Fatal(err)
					}
					rows += len(page.Problems) + len(page.Allocations)
				}
				g.expect("rows", rows, g.n)
			}
		}
	}
	return []growthShape{
		{"expand-on-nodes", 500, func(g *growthRig) func() {
			oneVolumeOnEachNode(g)
			g.do(&structs.FinishExpand{Volume: g.Snapshot().Volume(key("data")).Ref(), CapacityBytes: 10, OnNodes: true})
			return func() {
				g.eachAttachment(func(a *structs.Attachment) structs.Command {
					return &structs.FinishNodeExpand{Attachment: a.Ref(), Bytes: 10}
				})
				g.expect("bytes to grow to", int(g.Snapshot().Volume(key("data")).Status.NodeExpandBytes), 0)
			}
		}},
		{"fence", 2000, func(g *growthRig) func() {
			g.oneDiskEach()
			return func() {
				g.do(fence("n1", structs.FenceOff))
				g.expectClaims(0)
			}
		}},
		{"forget-beside-sweeps", 300, func(g *growthRig) func() {
			g.oneDiskEach()
			g.publishAll()
			g.do(release(times(g.n, nthOwner)...))
			g.cleanUpAll(true)
			return func() {
				g.registerEach(func(i int) structs.VolumeSpec { return withPassword(nthDisk(i), "new") })
				g.each(func(i int) structs.Command { return &structs.ForgetVolume{Volume: key(nthVolume(i))} })
				g.expect("sweeps", len(slices.Collect(g.Snapshot().Sweeps())), 0)
			}
		}},
		// One round of an audit mends at most 1,000 findings.
		{"mends", 100, func(g *growthRig) func() {
			g.oneDiskEach()
			stray := func(i int) structs.VolumeID { return nthVolume(g.n + i) }
			g.registerEach(func(i int) structs.VolumeSpec { return disk(stray(i)) })
			audited := g.Snapshot().Index()
			return func() {
				g.each(func(i int) structs.Command {
					return &structs.BeginSweep{
						Action: structs.MendDetach, Attachment: structs.AttachmentKey{Volume: key(stray(i)), Node: "n1"}, CSINode: "n1", AsOf: audited, NoOtherSystem: true,
					}
				})
				g.expect("sweeps", len(slices.Collect(g.Snapshot().Sweeps())), g.n)
			}
		}},
		{"conditions", 500, func(g *growthRig) func() {
			g.oneDiskEach()
			return func() {
				sicken(g)
				g.expect("problems", len(g.Snapshot().Problems()), g.n)
				g.do(release(times(g.n, nthOwner)...))
			}
		}},
		{"page-problems", 300, page(query.Problems)},
		{"page-allocations", 300, page(query.Allocations)},
	}
}
