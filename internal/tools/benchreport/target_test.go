package main

import (
	"slices"
	"strings"
	"testing"
)

const output = `goos: linux
BenchmarkPlace/nodes=1000-2    	  100	  900 ns/op	  3 allocs/op
BenchmarkPlace/nodes=1000-2    	  100	 1000 ns/op	  3 allocs/op
BenchmarkPlace/nodes=1000-2    	  100	 9000 ns/op	  3 allocs/op
BenchmarkPlace/nodes=10000     	  100	 2500 ns/op
PASS
`

func TestRatioOfMediansIsJudgedByItsBound(t *testing.T) {
	measured, err := parse(strings.NewReader(output))
	if err != nil {
		t.Fatal(err)
	}
	small, large := nsPerOp("Place/nodes=1000"), nsPerOp("Place/nodes=10000")
	for _, c := range []struct {
		target target
		want   string
		fails  bool
	}{
		{target{"r", large, small, atMost, 3}, "r 2.5 ≤ 3 met", false},
		{target{"r", large, small, atMost, 2}, "r 2.5 ≤ 2 MISSED", true},
		{target{"r", small, large, atLeast, 0.7}, "r 0.4 ≥ 0.7 MISSED", true},
		{target{"r", large, metric{}, reported, 0}, "r 2500 none reported", false},
		{target{"r", large, nsPerOp("Absent"), atMost, 3}, "r NaN ≤ 3 NOT MEASURED", true},
	} {
		var out strings.Builder
		err := report(&out, measured, []target{c.target})
		if got := strings.Join(strings.Fields(out.String())[4:], " "); got != c.want || (err != nil) != c.fails {
			t.Errorf("got %q and error %v, want %q", got, err, c.want)
		}
	}
	if got, want := (series{prefix: "Place/nodes="}).points(measured), []point{{1000, 1000}, {10000, 2500}}; !slices.Equal(got, want) {
		t.Errorf("the plot's points are %v, want %v", got, want)
	}
}
