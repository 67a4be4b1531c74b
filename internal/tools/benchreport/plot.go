package main

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// series is the time of the benchmarks whose names are prefix, a size and suffix.
type series struct{ label, prefix, suffix string }

type point struct{ size, nanoseconds float64 }

func (s series) points(measured results) []point {
	var points []point
	for m := range measured {
		rest, hasPrefix := strings.CutPrefix(m.benchmark, s.prefix)
		rest, hasSuffix := strings.CutSuffix(rest, s.suffix)
		if size, err := strconv.Atoi(rest); err == nil && hasPrefix && hasSuffix && m.unit == "ns/op" {
			// A logarithmic axis has no 0, and the claim being timed makes it 1.
			points = append(points, point{float64(max(size, 1)), measured.median(m)})
		}
	}
	slices.SortFunc(points, func(a, b point) int { return int(a.size - b.size) })
	return points
}

// panel has logarithmic axes, whose ends are powers of ten.
type panel struct {
	left, xFrom, xTo, yFrom, yTo float64
	axis                         string
	series                       []series
}

const panelWidth, panelHeight, panelTop = 330, 260, 70

func (p panel) x(power float64) float64 { return p.left + panelWidth*(power-p.xFrom)/(p.xTo-p.xFrom) }
func (p panel) y(power float64) float64 {
	return panelTop + panelHeight*(p.yTo-power)/(p.yTo-p.yFrom)
}

func plot(measured results) []byte {
	var svg bytes.Buffer
	svg.WriteString(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 860 385" font-family="sans-serif" font-size="12">` + "\n" +
		`<rect width="860" height="385" fill="white"/>` + "\n")
	panel{70, 3, 4, 3, 7, "nodes", []series{
		{"check every node for one request", "Feasible/nodes=", "/claims=10000"},
		{"choose a node and reserve", "Place/nodes=", ""},
	}}.draw(&svg, measured)
	panel{490, 0, 6, 3, 11, "claims", []series{
		{"restore the state", "Restore/claims=", ""},
		{"write a snapshot", "Snapshot/claims=", ""},
		{"reserve and release one claim", "Claim/claims=", ""},
	}}.draw(&svg, measured)
	svg.WriteString("</svg>\n")
	return svg.Bytes()
}

func (p panel) draw(svg *bytes.Buffer, measured results) {
	text := func(x, y float64, anchor, colour, text string) {
		fmt.Fprintf(svg, `<text x="%.0f" y="%.0f" text-anchor="%s" fill="%s">%s</text>`+"\n", x, y, anchor, colour, text)
	}
	for power := p.yFrom; power <= p.yTo; power++ {
		fmt.Fprintf(svg, `<path d="M%.0f %.0fh%d" stroke="#ddd"/>`+"\n", p.left, p.y(power), panelWidth)
		label := strings.Replace(time.Duration(math.Pow10(int(power))).String(), "1m40s", "100s", 1)
		text(p.left-8, p.y(power)+4, "end", "#333", label)
	}
	for power := p.xFrom; power <= p.xTo; power++ {
		text(p.x(power), p.y(p.yFrom)+18, "middle", "#333", humanize.Comma(int64(math.Pow10(int(power)))))
	}
	text(p.left+panelWidth/2, p.y(p.yFrom)+40, "middle", "#333", p.axis)
	for i, s := range p.series {
		colour := []string{"#0072b2", "#d55e00", "#009e73"}[i]
		text(p.left, float64(20+16*i), "start", colour, "● "+s.label)
		var line []string
		for _, point := range s.points(measured) {
			x, y := p.x(math.Log10(point.size)), p.y(math.Log10(point.nanoseconds))
			line = append(line, fmt.Sprintf("%.0f,%.0f", x, y))
			fmt.Fprintf(svg, `<circle cx="%.0f" cy="%.0f" r="4" fill="%s"/>`+"\n", x, y, colour)
		}
		fmt.Fprintf(svg, `<polyline points="%s" fill="none" stroke="%s" stroke-width="2"/>`+"\n", strings.Join(line, " "), colour)
	}
}
