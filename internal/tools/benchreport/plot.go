package main

import (
	"bytes"
	"errors"
	"fmt"
	"html"
	"math"
)

// plotted is what a host sees.
var plotted = []struct {
	label string
	of    metric
}{
	{"Check a node, given its ID", checkByID},
	{"Place among 10,000 nodes", placeInZone},
	{"… with a topology segment for each node", placeWithHosts},
	{"… with a filter that turns down 90%", placeWithFilter},
	{"A claim's life in the state", wholeLife},
	{"Heap for a claim with its volume", heapWithVolume},
	{"Raft snapshot, for each claim: size", snapshotBytes},
	{"… time to write", snapshotWrite},
	{"… time to restore", snapshotRestore},
	{"CPU for a mount", mountCPU},
	{"Lives on three servers (more is better)", livesOnRaft},
	{"Lives through csimanager (more is better)", livesEndToEnd},
}

const (
	plotWidth, plotTop, rowHeight = 860, 44, 40
	barLeft, barWidth, barHeight  = 300, 470, 14
	releaseColour, buildColour    = "#999", "#0072b2"
)

// plot draws a pair of bars for each figure that both builds have. The units differ, so
// each pair has a linear scale of its own, on which the longer bar is of full width.
func plot(c comparison) ([]byte, error) {
	var body bytes.Buffer
	text := func(x float64, y int, anchor, text string) {
		fmt.Fprintf(&body, `<text x="%.0f" y="%d" text-anchor="%s">%s</text>`+"\n", x, y, anchor, html.EscapeString(text))
	}
	bar := func(left float64, top int, width float64, colour, label string) {
		fmt.Fprintf(&body, `<rect x="%.0f" y="%d" width="%.1f" height="%d" fill="%s"/>`+"\n", left, top, width, barHeight, colour)
		text(left+width+6, top+barHeight-3, "start", label)
	}
	bar(barLeft, 12, barHeight, releaseColour, "last release")
	bar(barLeft+120, 12, barHeight, buildColour, "this build")
	top := plotTop
	for _, row := range plotted {
		cost := c.build.median(row.of)
		releaseCost, _ := c.releaseCost(row.of)
		longer := max(cost, releaseCost)
		if math.IsNaN(longer) {
			continue
		}
		text(barLeft-10, top+barHeight+4, "end", row.label)
		bar(barLeft, top, barWidth*releaseCost/longer, releaseColour, row.of.unit.format(releaseCost))
		bar(barLeft, top+barHeight+1, barWidth*cost/longer, buildColour, row.of.unit.format(cost))
		top += rowHeight
	}
	if top == plotTop {
		return nil, errors.New("no figure of the plot is known for both builds; run make bench-compare")
	}
	return fmt.Appendf(nil, `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %[1]d %[2]d" font-family="sans-serif" font-size="12" fill="#333">
<rect width="%[1]d" height="%[2]d" fill="white"/>
%[3]s</svg>
`, plotWidth, top, body.Bytes()), nil
}
