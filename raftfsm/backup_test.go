package raftfsm

import (
	"bytes"
	"context"
	"errors"
	"os"
	"testing"
	"time"

	"github.com/volclaim/volclaim/structs"
)

func backupWithClaims(t *testing.T, claims int) []byte {
	s := openServer(t, Config{Dir: t.TempDir()})
	propose(t, s, setUp()...)
	claimShared(t, s, 0, claims)
	var backup bytes.Buffer
	check(t, s.Backup(bounded(t), &backup))
	return backup.Bytes()
}

// regrow restarts the founder of a new epoch, and gives it two new peers.
func regrow(t *testing.T, founder *member, s *Server, c *cluster, claims int) {
	requireRestored(t, s, claims)
	check(t, s.Close())
	requireRestored(t, c.start(founder), claims)
	members := []*member{founder}
	for range 2 {
		m := c.addMember()
		c.start(m)
		members = append(members, m)
		check(t, c.onLeader(func(s *Server) error { return s.AddServer(bounded(t), m.Peer) }, members...))
	}
	for node := range founder.server.Load().Store().Snapshot().Nodes() {
		propose(t, members[1].server.Load(), &structs.Rejoin{Node: node.Node().ID, Challenge: node.Node().Challenge})
	}
	propose(t, members[2].server.Load(), reserve("newcomer", 0, "solo"))
	c.requireAgreement(members, claims+1)
}

func TestBackupFoundsAClusterThatAdmitsNothingUntilNodesRejoin(t *testing.T) {
	t.Parallel()
	c := newCluster(t, Config{})
	founder := c.addMember()
	s, err := OpenBackup(bounded(t), c.configOf(founder), bytes.NewReader(backupWithClaims(t, 5)))
	check(t, err)
	regrow(t, founder, s, c, 5)
}

func TestBackupNeverOverwritesALog(t *testing.T) {
	dir, want := fillDirectory(t, 0)
	check(t, os.Remove(dir+"/"+reachedFile))
	if _, err := OpenBackup(bounded(t), Config{Dir: dir}, bytes.NewReader(backupWithClaims(t, 1))); !errors.Is(err, structs.ErrConflict) {
		t.Fatalf("got %v", err)
	}
	if !recovers(t, dir, want) {
		t.Error("the directory is harmed")
	}
}

func TestDamagedBackupTouchesNothing(t *testing.T) {
	dir, backup := t.TempDir(), backupWithClaims(t, 1)
	_, err := OpenBackup(bounded(t), Config{Dir: dir}, bytes.NewReader(backup[:len(backup)-1]))
	if left := must(os.ReadDir(dir)); !errors.Is(err, ErrDamaged) || len(left) > 0 {
		t.Errorf("got %v, and the directory holds %v", err, left)
	}
}

func TestSurvivorOfALostQuorumFoundsANewCluster(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3, Config{})
	survivor := c.members[0]
	s := survivor.server.Load()
	propose(t, s, setUp()...)
	check(t, s.Compact(bounded(t)))
	claimShared(t, s, 0, 5)
	for _, m := range c.others(survivor) {
		check(t, m.server.Load().Close())
	}
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if _, err := s.Propose(ctx, &structs.Release{}); !errors.Is(err, context.DeadlineExceeded) {
		t.Fatalf("a write without a quorum gives %v", err)
	}
	check(t, s.Close())

	s, err := OpenSurvivor(bounded(t), c.configOf(survivor))
	check(t, err)
	regrow(t, survivor, s, c, 5)
}

func TestEmptyDirectoryIsNoSurvivor(t *testing.T) {
	if _, err := OpenSurvivor(bounded(t), Config{Dir: t.TempDir()}); !errors.Is(err, structs.ErrNotFound) {
		t.Errorf("got %v", err)
	}
}
