package sim

// identityRemovals are the rules that keep a cluster safe from its own machines.
var identityRemovals = []removal{
	{"an empty server has no vote", "internal/voter/voter.go",
		"case m.Vote && standing != Voting:", "case false:"},
	{"a server refuses another group", "internal/voter/voter.go",
		"case id.Foreign(m.From):", "case false:"},
	{"a second agent's report is refused", "state/machine.go",
		"case len(staged) > 0:", "case false:"},
	{"an agent is silent while another has its node", "csimanager/internal/mounter/identity.go",
		`return m.agentID() != "" && (`, "return false && ("},
	{"an attachment to a former machine is not used", "state/machine.go",
		`return now != "" && now != a.CSINode`, `return now != "" && false`},
	{"a plugin's node ID is unique", "state/conflict.go",
		"return features.Has(structs.FeatureAttach) &&", "return false &&"},
	{"one node can't make a plugin node-local", "state/conflict.go",
		"&& others.notNodeLocal > local:", "&& false:"},
	{"a node refuses another cluster", "csimanager/internal/mounter/view.go",
		"if m.Foreign(view) || ", "if "},
	{"a leader's pause is not the nodes' silence", "csimanager/internal/control/fence.go",
		"> 2*tick {", "> 2*tick && w.lastStep.IsZero() {"},
	{"no node is fenced in an outage", "csimanager/internal/control/fence.go",
		"if found.Silent < 2 ||", "if true ||"},
}
