package spec

import (
	"maps"

	"github.com/volclaim/volclaim/structs"
	"github.com/volclaim/volclaim/structs/spec/internal/syntax"
)

// maxSegments bounds the topologies of a call, since a term stands for every
// combination of its keys' values.
const maxSegments = 500_000

func (c *collector) readNodeAffinity(v syntax.Value) []structs.Topology {
	required := v.Check(syntax.Keys{Read: "required"}).Get("required").Check(syntax.Keys{Read: "nodeSelectorTerms"})
	return c.readTerms(required.Get("nodeSelectorTerms"), "matchExpressions", "matchFields")
}

// readTerms returns the places that satisfy any of the terms, or nil for everywhere.
func (c *collector) readTerms(terms syntax.Value, key, skipped string) []structs.Topology {
	var topologies []structs.Topology
	everywhere := false
	for _, term := range terms.Items() {
		term.Check(syntax.Keys{Read: key, Skipped: skipped})
		if at, ok := term.First(skipped); ok {
			at.Warnf("%s is skipped: a topology holds only labels", skipped)
		}
		places := []structs.Topology{{}}
		for _, expression := range term.Get(key).Items() {
			places = c.narrow(places, expression)
		}
		if len(places) == 0 {
			term.Failf("no node can satisfy the term")
			return nil
		}
		everywhere = everywhere || len(places[0]) == 0
		topologies = append(topologies, places...)
	}
	if everywhere {
		return nil
	}
	return topologies
}

// narrow returns the parts of places that satisfy the expression.
func (c *collector) narrow(places []structs.Topology, expression syntax.Value) []structs.Topology {
	r := readRequirement(expression, "Gt", "Lt")
	if r.operator != operatorIn {
		expression.Warnf("the rule on %s is skipped: a topology can only say In, not %s", syntax.Quote(r.key), r.operator)
		return places
	}
	var narrowed []structs.Topology
	for _, place := range places {
		for _, value := range r.values {
			if c.kube.segments += len(place) + 1; c.kube.segments > maxSegments {
				expression.Failf("the topologies multiply to more than the limit of %d segments", maxSegments)
				return nil
			}
			if fixed, ok := place[r.key]; !ok || fixed == value {
				part := maps.Clone(place)
				part[r.key] = value
				narrowed = append(narrowed, part)
			}
		}
	}
	return narrowed
}
