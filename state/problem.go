package state

import (
	"iter"
	"slices"
	"strings"

	"github.com/volclaim/volclaim/internal/cursor"
	"github.com/volclaim/volclaim/structs"
)

// Problems lists the nodes whose reports an operator must act on, by node, and then each
// [structs.Condition], by volume.
func (s *Snapshot) Problems() (all []structs.Problem) {
	for _, problems := range s.problemsAfter("") {
		all = append(all, problems...)
	}
	return all
}

// problemsAfter yields those of [Snapshot.Problems] that come after a position, row by row. It
// seeks there, and reads no node that is well.
func (s *Snapshot) problemsAfter(after cursor.Position) iter.Seq2[cursor.Position, []structs.Problem] {
	return func(yield func(cursor.Position, []structs.Problem) bool) {
		for e := range itemsFrom(&s.failing, failingEntry{position: max(after, failingReport)}) {
			if e.position != after && !yield(e.position, s.problemsOfReport(e.row.Node)) {
				return
			}
		}
		from := strings.TrimPrefix(string(max(after, failingCondition)), failingCondition)
		for c := range conditions.iterate(s.tx.LowerBound, byID, key(from)) {
			position := cursor.Position(failingCondition + string(conditionKey(c)))
			if position > after && !yield(position, []structs.Problem{c.Problem()}) {
				return
			}
		}
	}
}

// problemsOn returns those of [Snapshot.Problems] that name a node.
func (s *Snapshot) problemsOn(node *structs.Node) []structs.Problem {
	problems := s.problemsOfReport(node)
	for c := range s.ConditionsSeenBy(node.ID) {
		problems = append(problems, c.Problem())
	}
	return problems
}

func (s *Snapshot) problemsOfReport(node *structs.Node) (problems []structs.Problem) {
	for _, plugin := range node.Conflicts {
		problems = append(problems, structs.Problem{Kind: structs.ProblemPluginConflict, Node: node.ID, Message: describeConflict(node, plugin)})
	}
	if len(node.FormerIDs) == 0 {
		return problems
	}
	staged := s.stagedOn(node)
	if at := slices.IndexFunc(staged, func(a *structs.Attachment) bool { return s.onFormerMachine(node, a) }); at >= 0 {
		problems = append(problems, structs.Problem{Kind: structs.ProblemMachineReplaced, Node: node.ID, Message: describeReplacement(node, staged[at])})
	}
	return problems
}
