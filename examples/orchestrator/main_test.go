package main

import (
	"context"
	"errors"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/volclaim/volclaim/internal/testkit/mounttest"
	"github.com/volclaim/volclaim/structs"
)

func TestMain(m *testing.M) { mounttest.Main(m) }

func TestTasksTakeTurnsOnOneDiskAcrossARestart(t *testing.T) {
	mounttest.Require(t)
	defer goleak.VerifyNone(t)
	dir := mounttest.TempDir(t)
	var out strings.Builder
	tasks := []task{sign("first", 1, &out), sign("second", 1, &out), sign("third", 4, &out), sign("fourth", 2, &out)}
	for _, known := range []int{3, 4} {
		if err := run(t.Context(), dir, tasks[:known]); err != nil {
			t.Fatal(err)
		}
		mounttest.AssertNoMounts(t, dir)
	}
	const want = `first on small finds ""
second on small finds "first;"
third on large finds "first;second;"
fourth on small finds "first;second;third;"
`
	if out.String() != want {
		t.Errorf("got\n%swant\n%s", &out, want)
	}
}

func TestFailedTaskLetsGoOfItsDisk(t *testing.T) {
	mounttest.Require(t)
	dir := mounttest.TempDir(t)
	var out strings.Builder
	failure := errors.New("out of ink")
	fails := task{"fails", 1, "ledger", func(context.Context, structs.NodeID, string) error { return failure }}
	if err := run(t.Context(), dir, []task{fails, sign("next", 4, &out)}); !errors.Is(err, failure) {
		t.Errorf("got error %v, want %v", err, failure)
	}
	if want := "next on large finds \"\"\n"; out.String() != want {
		t.Errorf("got %q, want %q", &out, want)
	}
	mounttest.AssertNoMounts(t, dir)
}
