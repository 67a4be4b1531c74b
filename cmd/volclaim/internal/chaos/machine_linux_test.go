package chaos

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/volclaim/volclaim/internal/testkit/mounttest"
	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
)

// This file has the faults in which a machine keeps its name, and isn't the same.

// wipe brings a server back on an empty directory. The fault lasts until the server has
// its vote again, since the cluster survives the loss of only one directory at a time.
func (l *load) wipe() fault {
	return fault{"wipe", (*process).kill, func(server *process) {
		l.failed("wipe", os.RemoveAll(l.path(server.name)))
		before := len(server.logged())
		server.start()
		// The leader lists no problem until it has heard from the server, so that must speak first.
		l.expect(server.name+" has caught up", func() error {
			if !strings.Contains(server.logged()[before:], "has caught up, and votes") {
				return errors.New("its log doesn't say so")
			}
			return nil
		})
		l.expectProblems(structs.ProblemServerCatchingUp)
	}}
}

// cloneMachine runs a copy of a machine beside it, with its certificate, its files and
// its plugin's node ID. The original keeps a mount throughout, since a node without any
// may go to whichever agent finds a new leader first.
func (l *load) cloneMachine() fault {
	var owner structs.OwnerID
	var original structs.AgentID
	return fault{"clone", func(agent *process) {
		original, owner = l.agentOf(agent), l.occupy(l.spare, agent)
		l.copyFiles(agent, l.clone)
		l.configureMachine(l.clone, l.clonePlugin, agent.name, string(l.csiNodeOf(agent)))
		l.clonePlugin.start()
		l.clone.start()
		l.expectProblems(structs.ProblemSecondAgent, agent)
		// The clone sees this allocation come and go as well.
		l.vacate(l.occupy(l.spare, agent))
	}, func(agent *process) {
		l.clone.kill()
		l.clonePlugin.kill()
		l.checkMountedNothing(l.clone, l.clone.logged())
		if now := l.agentOf(agent); now != original {
			l.Errorf("%s has gone from agent %s to %s", agent.name, original, now)
		}
		if runs := l.runs(l.spare, owner); runs != 1 {
			l.Errorf("%s was started %d times", owner, runs)
		}
		l.expectProblems(structs.ProblemSecondAgent)
		l.vacate(owner)
		l.erase(l.clone)
	}}
}

// rebuildInUse replaces a machine that has mounts. The new one must wait for a fence.
func (l *load) rebuildInUse() fault {
	var old structs.AgentID
	var logStart int
	return fault{"rebuild and fence", func(agent *process) {
		old = l.agentOf(agent)
		l.occupy(l.spare, agent)
		logStart = l.rebuild(agent)
		l.expectProblems(structs.ProblemSecondAgent, agent)
	}, func(agent *process) {
		l.checkMountedNothing(agent, agent.logged()[logStart:])
		if l.agentOf(agent) != old {
			l.Errorf("the new machine has taken %s without a fence", agent.name)
		}
		l.fence(agent)
		l.expectTakeover(agent, old)
	}}
}

// rebuildDrained replaces a machine that has no mounts, which needs no fence.
func (l *load) rebuildDrained() fault {
	var old structs.AgentID
	return fault{"drain and rebuild", func(agent *process) {
		old = l.agentOf(agent)
		l.propose(&structs.DrainNode{Node: agent.node(), Draining: true})
		l.expectState(agent.name+" is drained", func(s *state.Snapshot) error {
			if view := s.NodeView(agent.node()); len(view.Allocations) > 0 {
				return fmt.Errorf("it has %d allocations", len(view.Allocations))
			}
			return nil
		})
		l.rebuild(agent)
	}, func(agent *process) {
		l.propose(&structs.DrainNode{Node: agent.node()})
		l.expectTakeover(agent, old)
	}}
}

// rebuild turns a machine off, and starts one with no files and no mounts in its place.
// A cloud would give that a new ID and a rack would not, so the two take turns. It
// returns where the new agent's log begins.
func (l *load) rebuild(agent *process) (logStart int) {
	driver, csiNode := l.plugins[slices.Index(l.agents[:], agent)], agent.name
	if l.csiNodeOf(agent) == structs.CSINodeID(agent.name) {
		csiNode += "-" + rand.Text()
	}
	agent.kill()
	driver.kill()
	l.awaitIdle(agent)
	l.erase(agent)
	l.configureMachine(agent, driver, agent.name, csiNode)
	logStart = len(agent.logged())
	driver.start()
	agent.start()
	return logStart
}

func (l *load) expectTakeover(agent *process, old structs.AgentID) {
	l.expectNode(agent, "has a new agent and is open", func(n *structs.Node) bool { return n.Agent != old && n.Open() })
	l.expectProblems(structs.ProblemSecondAgent)
	l.vacate(l.occupy(l.spare, agent))
}

// agentOf waits until a node has an agent's ID, which it gets once the level has risen.
func (l *load) agentOf(agent *process) structs.AgentID {
	return l.expectNode(agent, "has named its agent", func(n *structs.Node) bool { return n.Agent != "" }).Agent
}

func (l *load) csiNodeOf(agent *process) (id structs.CSINodeID) {
	l.expectNode(agent, "has its plugin's ID", func(n *structs.Node) bool {
		if report := n.Plugin(plugin); report != nil {
			id = report.CSINode
		}
		return id != ""
	})
	return id
}

// copyFiles copies an agent's directory as a snapshot of its disk would: at one moment,
// and without what is mounted.
func (l *load) copyFiles(from, to *process) {
	pause.begin(from)
	defer pause.end(from)
	l.failed("copy", os.Mkdir(l.path(to.name), 0o700))
	for _, name := range []string{"identity.json", "journal.db"} {
		data, err := os.ReadFile(l.path(from.name, name))
		l.failed("copy", errors.Join(err, os.WriteFile(l.path(to.name, name), data, 0o600)))
	}
}

// erase takes away the mounts and files of an agent that isn't running.
func (l *load) erase(agent *process) {
	mounttest.UnmountAll(l, l.path(agent.name))
	l.failed("erase", os.RemoveAll(l.path(agent.name)))
}

// checkMountedNothing looks at the log too, for mounts that have come and gone.
func (l *load) checkMountedNothing(agent *process, log string) {
	mounttest.AssertNoMounts(l, l.path(agent.name))
	if strings.Contains(log, mountedLine) {
		l.Errorf("%s has handed out a mount of a node that isn't its own:\n%s", agent.name, log)
	}
}

// mountedLine is in an agent's log for each mount that it hands out.
const mountedLine = " mounted: allocation="
