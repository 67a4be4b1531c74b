package spec

import (
	"fmt"
	"maps"
	"slices"

	"github.com/volclaim/volclaim/structs"
	"github.com/volclaim/volclaim/structs/spec/internal/syntax"
)

// maxWarnings keeps a generated file from flooding a terminal.
const maxWarnings = 1000

// collector gathers the files of one call. It keeps the first error.
type collector struct {
	options Options
	bundle  Bundle
	err     *Error

	// file and source are the file that is being read.
	file   string
	source *syntax.File

	stdinRead    bool
	knownFiles   int
	declaredVars map[string]bool
	warned       map[Warning]bool
	missed       map[Missing]bool

	volumes registry[structs.VolumeKey, structs.VolumeSpec]
	nodes   registry[structs.NodeID, structs.NodeReport]
	jobs    registry[jobKey, []Workload]
	kube    manifests
}

func newCollector(options Options) *collector {
	return &collector{
		options: options, declaredVars: map[string]bool{}, warned: map[Warning]bool{}, missed: map[Missing]bool{},
		kube:   manifests{slots: map[jobKey]int{}},
		bundle: Bundle{volumeAt: map[structs.VolumeKey]Position{}, classAt: map[structs.ClassID]Position{}},
	}
}

func (c *collector) at(v syntax.Value) Position { return Position{c.file, v.Line()} }

// failed reports whether what has been read may be incomplete.
func (c *collector) failed() bool { return c.err != nil || c.source != nil && c.source.Err != nil }

func (c *collector) failf(at Position, format string, args ...any) {
	if !c.failed() {
		c.err = &Error{Position: at, Cause: printable(fmt.Sprintf(format, args...))}
	}
}

func (c *collector) warnf(at Position, format string, args ...any) {
	warning := Warning{at, printable(fmt.Sprintf(format, args...))}
	if len(c.warned) >= maxWarnings && !c.warned[warning] {
		warning = Warning{Text: "there are more warnings, which are left out"}
	}
	if !c.warned[warning] {
		c.warned[warning] = true
		c.bundle.Warnings = append(c.bundle.Warnings, warning)
	}
}

// valid fails with err, unless it is nil.
func (c *collector) valid(at Position, err error) bool {
	if err != nil {
		const most = 2000
		text := err.Error()
		if len(text) > most {
			// The middle is a name that is too long, and the end says so.
			text = syntax.Clip(text) + text[len(text)-120:]
		}
		c.failf(at, "%s", text)
	}
	return !c.failed()
}

func (c *collector) takeProblems() {
	for _, w := range c.source.Warnings {
		c.warnf(Position{c.file, w.Line}, "%s", w.Text)
	}
	if p := c.source.Err; p != nil && c.err == nil {
		c.err = &Error{Position: Position{c.file, p.Line}, Cause: printable(p.Text)}
	}
}

func (c *collector) addVolume(at Position, volume structs.VolumeSpec) {
	if !c.valid(at, volume.Validate()) {
		return
	}
	volume = volume.Normalized()
	if c.volumes.add(c, at, "volume "+volume.Key().String(), volume.Key(), volume) {
		c.bundle.Volumes = append(c.bundle.Volumes, volume)
		c.bundle.volumeAt[volume.Key()] = at
	}
}

func (c *collector) finish() (*Bundle, error) {
	if c.err == nil {
		c.resolveManifests()
	}
	if c.err == nil {
		c.checkWorkloads()
	}
	if c.err != nil {
		return nil, c.err
	}
	c.warnOfSharedDisks()
	for _, name := range slices.Sorted(maps.Keys(c.options.Vars)) {
		if !c.declaredVars[name] {
			c.warnf(Position{}, "no job declares the variable %s", syntax.Quote(name))
		}
	}
	// A copy lets the rest of the collector go.
	return new(c.bundle), nil
}

func (c *collector) checkWorkloads() {
	total := 0
	for i := range c.bundle.Workloads {
		w := &c.bundle.Workloads[i]
		count := w.Count
		if w.PerNode {
			count = len(c.bundle.Nodes)
		}
		if total += min(count, MaxAllocations+1); total > MaxAllocations {
			c.failf(w.Position, "the files ask for more than the limit of 1,000,000 allocations")
			return
		}
		// Requests differ in their index alone, and the highest makes the longest names.
		last := max(w.Count-1, 0)
		if w.PerNode {
			last = MaxAllocations
		}
		if request := w.Request(last); !c.valid(w.Position, request.Validate()) {
			return
		}
	}
}

// warnOfSharedDisks tells of the one case in which the state takes one external
// ID twice. It refuses the others itself.
func (c *collector) warnOfSharedDisks() {
	type disk struct {
		plugin structs.PluginID
		id     structs.ExternalID
	}
	users := map[disk]*structs.VolumeSpec{}
	for i := range c.bundle.Volumes {
		v := &c.bundle.Volumes[i]
		if v.ExternalID == "" || len(v.Context) == 0 {
			continue
		}
		if first := users[disk{v.Plugin, v.ExternalID}]; first == nil {
			users[disk{v.Plugin, v.ExternalID}] = v
		} else if !maps.Equal(first.Context, v.Context) {
			c.warnf(c.bundle.volumeAt[v.Key()], "volume %s has the same external ID %q as volume %s; "+
				"their contexts differ, so they count as two volumes", v.Key(), v.ExternalID, first.Key())
		}
	}
}
