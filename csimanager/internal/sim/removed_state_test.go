package sim

import (
	"os/exec"
	"path"
	"regexp"
	"testing"
)

// stateRemovals are rules whose removal the simulation doesn't catch, because another rule
// covers for them, or the harm is too rare or lies outside the model. The tests of
// their own package must fail without them.
var stateRemovals = []removal{
	{"each claim on a fenced node waits for the detach", "state/fence.go",
		"t.putClaim(p, c, t.unmounted(c))", "if len(t.claimsAt(p, 2)) > 1 { t.dropClaim(p, c); continue }; t.putClaim(p, c, t.unmounted(c))"},
	{"a late message can't touch a later attachment", "state/attachment.go",
		"a != nil && a.Generation == ref.Generation", "a != nil"},
	{"only the node's agent begins to publish", "state/claim.go",
		`case cmd.Agent != "" && cmd.Agent != p.node.Agent:`, "case false:"},
	{"a command of a higher level is refused", "state/txn.go",
		"t.Level()); err != nil {", "t.Level()); false {"},
	{"a plugin in conflict still makes the detach that it waits for", "state/report.go",
		"conflict); untilDetach {", "conflict); untilDetach && false {"},
	{"a creation stays on the node where it began", "state/register.go",
		"&& t.keepsBegunCreations()", "&& false"},
	{"a restore releases the disks that were free", "state/disk.go",
		"if d.State == structs.DiskAvailable && !d.Spec.Reusable {", "if false {"},
	{"the names of a share keep the strictest limits of all", "state/share.go",
		"if other != nil {", "if other == first {"},
	{"a remembered refusal is small", "state/level.go",
		"shortensReceipts() bool { return s.Level() >= level.Identity }", "shortensReceipts() bool { return false }"},
	{"an empty server takes no entry before it is admitted", "internal/voter/voter.go",
		"case !m.Vote && (standing == Empty || m.Term < id.Admission.Term):", "case false:"},
}

var failedTest = regexp.MustCompile(`--- FAIL: (\S+)`)

func TestRemovedRulesOfTheState(t *testing.T) {
	for _, r := range stateRemovals {
		t.Run(r.rule, func(t *testing.T) {
			overlay := r.overlay(t)
			if !*mutate {
				return
			}
			out, _ := exec.Command("go", "test", "-overlay", overlay, "-vet=off", "-failfast", "../../../"+path.Dir(r.file)).CombinedOutput()
			caught := failedTest.FindSubmatch(out)
			if caught == nil {
				t.Fatalf("no test fails:\n%s", out)
			}
			t.Logf("%s fails", caught[1])
		})
	}
}
