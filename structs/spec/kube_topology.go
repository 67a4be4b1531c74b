package spec

import (
	"maps"

	"github.com/volclaim/volclaim/structs"
	"github.com/volclaim/volclaim/structs/spec/internal/syntax"
)

// maxSegments bounds the topologies of a call, since a term stands for every
// combination of its keys' values.
const maxSegments = 500_000

func (l *loader) readNodeAffinity(v syntax.Value) []structs.Topology {
	required := v.Check(syntax.Keys{Read: "required"}).Get("required").Check(syntax.Keys{Read: "nodeSelectorTerms"})
	return l.readTerms(required.Get("nodeSelectorTerms"), "matchExpressions", "matchFields")
}

// readTerms returns the topologies that satisfy any of the terms, or nil for
// everywhere. A CSI topology has one value for each key, so a term with lists of
// values becomes one topology for each combination.
func (l *loader) readTerms(terms syntax.Value, key, skipped string) []structs.Topology {
	var topologies []structs.Topology
	everywhere := false
	for _, term := range terms.Items() {
		term.Check(syntax.Keys{Read: key, Skipped: skipped})
		if at, ok := term.First(skipped); ok {
			at.Warnf("%s is skipped: a topology holds only labels", skipped)
		}
		allowed := []structs.Topology{{}}
		for _, expression := range term.Get(key).Items() {
			allowed = l.intersect(allowed, expression)
		}
		if len(allowed) == 0 {
			term.Failf("no node can satisfy the term")
			return nil
		}
		everywhere = everywhere || len(allowed[0]) == 0
		topologies = append(topologies, allowed...)
	}
	if everywhere {
		return nil
	}
	return topologies
}

// intersect returns the parts of allowed that satisfy the expression.
func (l *loader) intersect(allowed []structs.Topology, expression syntax.Value) []structs.Topology {
	r := readRequirement(expression, "Gt", "Lt")
	if r.operator != operatorIn {
		expression.Warnf("the rule on %s is skipped: a topology can only say In, not %s", syntax.Quote(r.key), r.operator)
		return allowed
	}
	var result []structs.Topology
	for _, topology := range allowed {
		for _, value := range r.values {
			if l.kube.segments += len(topology) + 1; l.kube.segments > maxSegments {
				expression.Failf("the topologies multiply to more than the limit of %d segments", maxSegments)
				return nil
			}
			if fixed, ok := topology[r.key]; !ok || fixed == value {
				part := maps.Clone(topology)
				part[r.key] = value
				result = append(result, part)
			}
		}
	}
	return result
}
