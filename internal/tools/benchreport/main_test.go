package main

import (
	"encoding/xml"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// bench is a folder of saved output, with a record that begins empty.
type bench struct {
	*testing.T
	options
}

func newBench(t *testing.T) *bench {
	dir := t.TempDir()
	b := &bench{t, options{
		buildDir: filepath.Join(dir, "build"), releaseDir: filepath.Join(dir, "release"), recordPath: filepath.Join(dir, "recorded.json"),
	}}
	b.check(os.WriteFile(b.recordPath, []byte("{}"), 0o600))
	return b
}

func (b *bench) check(err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

// save replaces a folder's output. Each line is a package, or a benchmark with its values.
func (b *bench) save(dir string, lines ...string) {
	output := "goos: linux\npkg: example.com/internal/hostbench\n"
	for _, line := range lines {
		if name, values, _ := strings.Cut(line, " "); name != "pkg:" {
			line = "Benchmark" + name + "-2 \t 100\t " + values
		}
		output += line + "\n"
	}
	b.check(os.MkdirAll(dir, 0o700))
	b.check(os.WriteFile(filepath.Join(dir, "suite.txt"), []byte(output+"PASS\n"), 0o600))
}

func (b *bench) recordAll() {
	b.Helper()
	o := b.options
	o.record = true
	b.check(run(new(strings.Builder), o))
}

// shows runs the report, and looks for rows whose cells are separated by one space.
func (b *bench) shows(fails bool, rows ...string) {
	b.Helper()
	var out strings.Builder
	if err := run(&out, b.options); (err != nil) != fails {
		b.Errorf("the error is %v, and the report:\n%s", err, &out)
	}
	var got []string
	for line := range strings.Lines(out.String()) {
		got = append(got, strings.Join(strings.Fields(line), " "))
	}
	for _, row := range rows {
		if !slices.Contains(got, row) {
			b.Errorf("no row %q in:\n%s", row, &out)
		}
	}
}

const passes, fails = false, true

func TestMedianIsJudgedAndAMissDoesNotFail(t *testing.T) {
	b := newBench(t)
	b.save(b.buildDir, "Yardstick 500 ns/lookup",
		"Score/nodes=10000 300000 ns/op", "Score/nodes=10000 9000000 ns/op", "Score/nodes=10000 400000 ns/op",
		"Heap/100000x1 1601 B/claim 2800 B/claim+volume", "Raft 900 lives/s")
	b.shows(passes,
		"Score/nodes=10000 ns/op 400 µs 800 lookups ≤ 800 met",
		"Heap/100000x1 B/claim 1,601 B ≤ 1,600 B missed",
		"Raft lives/s 900/s ≥ 2 needs the release",
		"Snapshot/restore ns/claim ≤ 0.25 not run",
		"Figures that can't regress until they are recorded (make bench-report RECORD=1): 3.")
}

func TestTimeRegressesOnlyBeyondBothItsTargetAndTheMargin(t *testing.T) {
	for _, c := range []struct {
		recorded, now, row string
		fails              bool
	}{
		{"100", "700", "700 ns 700 lookups ≤ 800 100 met", passes},
		{"100", "801", "801 ns 801 lookups ≤ 800 100 REGRESSED", fails},
		{"1000", "2200", "2.2 µs 2,200 lookups ≤ 800 1,000 missed", passes},
		{"1000", "2300", "2.3 µs 2,300 lookups ≤ 800 1,000 REGRESSED", fails},
	} {
		b := newBench(t)
		b.save(b.buildDir, "Yardstick 1 ns/lookup", "Score/nodes=10000 "+c.recorded+" ns/op")
		b.recordAll()
		b.save(b.buildDir, "Yardstick 1 ns/lookup", "Score/nodes=10000 "+c.now+" ns/op")
		b.shows(c.fails, "Score/nodes=10000 ns/op "+c.row)
	}
}

func TestCountRegressesEvenWithinItsTarget(t *testing.T) {
	b := newBench(t)
	b.save(b.buildDir, "Heap/100000x1 1000 B/claim 2000 B/claim+volume", "Prepare/shared 0 allocs/op", "Raft 1 lives/s 10 allocs/op")
	b.recordAll()
	b.save(b.buildDir, "Heap/100000x1 1100 B/claim 2000 B/claim+volume", "Prepare/shared 0 allocs/op", "Raft 1 lives/s 99 allocs/op")
	b.shows(passes, "Heap/100000x1 B/claim 1,100 B ≤ 1,600 B 1,000 B met")
	b.save(b.buildDir, "Heap/100000x1 1200 B/claim 2000 B/claim+volume", "Prepare/shared 1 allocs/op")
	b.shows(fails,
		"Heap/100000x1 B/claim 1,200 B ≤ 1,600 B 1,000 B REGRESSED",
		"Prepare/shared allocs/op 1 allocations 0 allocations REGRESSED")
	b.recordAll()
	b.shows(passes)
}

func TestRecordedReleaseIsScaledToTheMachine(t *testing.T) {
	b := newBench(t)
	save := func(dir, lookup, lives, cpu string) {
		b.save(dir, "Yardstick "+lookup+" ns/lookup", "Raft "+lives+" lives/s", "pkg: example.com/csimanager",
			"Mount/spread "+cpu+" cpu-us/mount", "Mount/shared 1 x-chain", "Mount/tenth 1 x-chain")
	}
	save(b.releaseDir, "500", "800", "2000")
	save(b.buildDir, "500", "2000", "800")
	b.recordAll()
	b.shows(passes, "Raft lives/s 2,000/s 800/s 2.5× the release ≥ 2 2.5 met")

	b.check(os.RemoveAll(b.releaseDir))
	save(b.buildDir, "1000", "1000", "1600")
	b.shows(passes,
		"Raft lives/s 1,000/s ~400/s 2.5× the release ≥ 2 2.5 met",
		"csimanager.Mount/spread cpu-us/mount 1.6 ms ~4 ms 0.4× the release ≤ 0.5 0.4 met")
	save(b.buildDir, "1000", "400", "1600")
	b.shows(fails, "Raft lives/s 400/s ~400/s 1× the release ≥ 2 2.5 REGRESSED")
}

func TestRecordingOneSuiteKeepsTheOthers(t *testing.T) {
	b := newBench(t)
	b.save(b.buildDir, "Heap/100000x1 1000 B/claim 2000 B/claim+volume")
	b.recordAll()
	b.save(b.buildDir, "Yardstick 500 ns/lookup")
	b.recordAll()
	b.shows(passes, "Heap/100000x1 B/claim ≤ 1,600 B 1,000 B not run")
}

func TestEachShapeOfGrowthIsPairedWithinItsPackage(t *testing.T) {
	b := newBench(t)
	b.save(b.buildDir,
		"pkg: example.com/state", "Growth/fence/n=100 10 ns/op", "Growth/fence/n=1000 120 ns/op",
		"pkg: example.com/scheduler", "Growth/fence/n=100 5 ns/op", "Growth/fence/n=1000 500 ns/op")
	b.shows(passes,
		"state.Growth/fence/n=1000 ns/op 120 ns 12× n=100 ≤ 20 met",
		"scheduler.Growth/fence/n=1000 ns/op 500 ns 100× n=100 ≤ 20 missed")
}

func TestBenchmarkThatRanWithoutItsFigureFails(t *testing.T) {
	b := newBench(t)
	b.shows(fails)
	b.save(b.buildDir, "Yardstick 500 ns/lookup", "Score/renamed 1 ns/op")
	b.shows(fails, "Score/nodes=10000 ns/op ≤ 800 MISSING")
	b.save(b.buildDir, "pkg: example.com/state", "Growth/alone/n=100 10 ns/op")
	b.shows(fails, "state.Growth/alone/n=1000 ns/op ≤ 20 MISSING")
}

func TestMarkdownAndPlotShowBothBuilds(t *testing.T) {
	b := newBench(t)
	b.markdown, b.plotPath = true, filepath.Join(t.TempDir(), "plot.svg")
	b.save(b.buildDir, "Raft 2000 lives/s")
	b.shows(fails)
	b.save(b.releaseDir, "Raft 500 lives/s")
	b.shows(passes, "| `Raft` | Whole lives on three servers | 2,000/s | 500/s | 4× the release | ≥ 2 | met |")

	data, err := os.ReadFile(b.plotPath)
	b.check(err)
	var svg struct {
		Rects []struct {
			Width float64 `xml:"width,attr"`
		} `xml:"rect"`
		Texts []string `xml:"text"`
	}
	b.check(xml.Unmarshal(data, &svg))
	bars, labels := svg.Rects[len(svg.Rects)-2:], svg.Texts[len(svg.Texts)-2:]
	if bars[0].Width != barWidth/4.0 || bars[1].Width != barWidth || !slices.Equal(labels, []string{"500/s", "2,000/s"}) {
		t.Errorf("the bars are %v, labelled %q", bars, labels)
	}
}

func TestEachRecordedFigureOfAFixedTargetStillHasIt(t *testing.T) {
	recorded, err := readRecord("recorded.json")
	if err != nil {
		t.Fatal(err)
	}
	for _, target := range targetsFor(nil) {
		delete(recorded.Figures, target.key())
	}
	for key := range recorded.Figures {
		if !strings.Contains(key, ".Growth/") && !strings.HasSuffix(key, string(allocsPerOp)) {
			t.Errorf("no target has the figure %q, so it guards nothing", key)
		}
	}
}
