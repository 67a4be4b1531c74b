package state_test

import (
	"testing"

	"github.com/volclaim/volclaim/internal/cursor"
	"github.com/volclaim/volclaim/internal/private"
	"github.com/volclaim/volclaim/structs"
)

func TestProblemsGoOnFromEachPosition(t *testing.T) {
	c := newCluster(t, disk("data"), disk("logs"))
	// Both clones claim to be the machine n1.
	c.do(report("clone-1", diskOn("n1")), report("clone-2", diskOn("n1")))
	c.do(volumeHealth(c.volume("logs"), symptoms("", structs.ConditionDegraded, structs.ConditionDataLoss)),
		volumeHealth(c.volume("data"), symptoms("", structs.ConditionDegraded)))

	var subjects []string
	var after cursor.Position
	for range 10 {
		for position, problems := range c.Snapshot().Internal(private.Access{}).ProblemsAfter(after) {
			subjects, after = append(subjects, string(problems[0].Node)+string(problems[0].Volume.ID)), position
			break
		}
	}
	equal(t, subjects, []string{"clone-1", "clone-2", "data", "logs", "logs"})
}
