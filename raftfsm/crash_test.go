package raftfsm

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/exec"
	"sync"
	"testing"
	"time"

	"github.com/volclaim/volclaim/structs"
)

// writerVariable makes the test binary a writer on the directory that it names.
const writerVariable = "VOLCLAIM_TEST_WRITER"

// writeUntilKilled prints each owner whose claim is acknowledged, and takes
// snapshots all the while.
func writeUntilKilled(dir string) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	s := must(Open(ctx, Config{Dir: dir, SnapshotEntries: 16, SnapshotInterval: 5 * time.Millisecond}))
	for _, command := range setUp() {
		must(s.Propose(ctx, command))
	}
	var writers sync.WaitGroup
	for writer := range 4 {
		writers.Go(func() {
			for i := 0; ; i++ {
				owner := fmt.Sprintf("%d-%d-%d", os.Getpid(), writer, i)
				must(s.Propose(ctx, reserve(owner, i%3, "shared")))
				fmt.Println(owner)
			}
		})
	}
	writers.Wait()
}

func startWriter(t *testing.T, dir string) (*exec.Cmd, *bufio.Scanner) {
	writer := exec.CommandContext(t.Context(), must(os.Executable()))
	writer.Env, writer.Stderr = append(os.Environ(), writerVariable+"="+dir), os.Stderr
	owners := bufio.NewScanner(must(writer.StdoutPipe()))
	check(t, writer.Start())
	t.Cleanup(func() { _ = writer.Wait() })
	return writer, owners
}

func TestAcknowledgedClaimsSurviveKill9(t *testing.T) {
	dir := t.TempDir()
	var acknowledged []structs.OwnerID
	for _, killAfter := range []int{1, 90, 17, 150, 40} {
		writer, owners := startWriter(t, dir)
		seen := 0
		for owners.Scan() {
			acknowledged = append(acknowledged, structs.OwnerID(owners.Text()))
			if seen++; seen == killAfter {
				check(t, writer.Process.Kill())
			}
		}
		if err := writer.Wait(); seen < killAfter {
			t.Fatalf("the writer ended by itself: %v", err)
		}
	}
	snapshot := openServer(t, Config{Dir: dir}).Store().Snapshot()
	check(t, snapshot.CheckInvariants())
	for _, owner := range acknowledged {
		if snapshot.Allocation(owner) == nil {
			t.Errorf("the claim of %s is lost", owner)
		}
	}
}

func TestSecondProcessOnADirectoryIsRefused(t *testing.T) {
	dir := t.TempDir()
	if _, owners := startWriter(t, dir); !owners.Scan() {
		t.Fatal("the writer didn't start")
	}
	requireRefusal(t, Config{Dir: dir}, structs.ErrInUse, "another process has it open")
}
