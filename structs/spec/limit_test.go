package spec_test

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"strings"
	"testing"

	"github.com/volclaim/volclaim/structs/spec"
)

// capped fails if f allocates more than limit bytes in all, which bounds its
// peak, and crashes if it recurses deeply.
func capped(t *testing.T, limit uint64, f func()) {
	t.Helper()
	defer debug.SetMaxStack(debug.SetMaxStack(16 << 20))
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	if used := after.TotalAlloc - before.TotalAlloc; used > limit {
		t.Errorf("allocated %d MiB, want at most %d", used>>20, limit>>20)
	}
}

// doubling writes a line for each level, which may name its own and the one below.
func doubling(format string) string {
	var b strings.Builder
	for level := 1; level <= 60; level++ {
		fmt.Fprintf(&b, format, level, level-1)
	}
	return b.String()
}

func TestLimitsAreRefusedWithinBoundedMemory(t *testing.T) {
	const deep, tooMany, tooCostly = "deeper than the limit of 100", "limit of 1,000,000 allocations", "limit on steps and size"
	many := func(s string) string { return strings.Repeat(s, 200_000) }
	for name, r := range map[string]refusal{
		"JSON depth":     {`{"a":` + many("["), 1, deep},
		"YAML depth":     {"kind: Pod\na: " + many("["), 2, deep},
		"YAML dashes":    {"kind: Pod\na:\n" + many("- "), 3, deep},
		"HCL blocks":     {many("a {\n"), 101, deep},
		"HCL brackets":   {job("count = " + many("(")), 3, deep},
		"HCL operators":  {job("count = " + many("!")), 3, deep},
		"HCL strings":    {job("count = " + many(`"${`)), 3, deep},
		"HCL directives": {job(`count = "` + many("%{if true}")), 3, deep},
		"HCL late depth": {job(strings.Repeat("# comment\n", 10_000) + "count = " + many("(\n")), 10_101, deep},
		"HCL comment":    {job("count = 1 + 1\n" + many("/* ")), 4, "a comment is not closed"},
		"HCL number":     {job("count = 1e99999"), 3, "too long or too large"},
		"HCL heredoc":    {job("count = 1 + 1\na = <<E\n" + many("123456789\n") + "E"), 4, "too long"},
		"values":         {`{"a": [` + strings.Repeat("1,", 2_000_001) + "1]}", 1, "too many values"},
		"aliases":        {"kind: Pod\na0: &a0 x\n" + doubling("a%[1]d: &a%[1]d [*a%[2]d, *a%[2]d]\n"), 20, "aliases expand"},
		"alias cycle":    {"kind: Pod\na: &a [*a]", 2, "refers to a value that holds it"},
		"locals":         {job("count = local.a60") + "locals {\na0 = \"x\"\n" + doubling("a%d = \"${local.a%[2]d}${local.a%[2]d}\"\n") + "}", 3, tooCostly},
		"format":         {job(`count = format("%999999999d", 1)`), 3, tooCostly},
		"count":          {job("count = 1000001"), 2, tooMany},
		"huge count":     {job("count = 1e30"), 2, tooMany},
		"counts in all":  {"job \"j\" {\ngroup \"a\" { count = 600000 }\ngroup \"b\" { count = 600000 }\n}", 3, tooMany},
		"replicas":       {statefulSet("replicas: 2000000000"), 1, tooMany},
		"topology terms": {class("c", "d", false) + "allowedTopologies: [{matchLabelExpressions: [" + doubling("{key: k%d, values: [a, b%d]}, ") + "]}]", 1, "topologies multiply"},
	} {
		t.Run(name, func(t *testing.T) { capped(t, 128<<20, func() { r.check(t) }) })
	}
}

func TestInputAtALimitIsRead(t *testing.T) {
	capped(t, 1<<20, func() { equal(t, parse(t, statefulSet("replicas: 1000000")).Workloads[0].Count, spec.MaxAllocations) })
	nested := func(n int) string { return "kind: Other\na: " + strings.Repeat("[", n-1) + strings.Repeat("]", n-1) }
	parse(t, nested(100))
	refusal{nested(101), 2, "deeper than the limit"}.check(t)
}

func TestHCLTokenLimitCountsCodeAlone(t *testing.T) {
	words := strings.Repeat("a ", 2_000_001)
	equal(t, parse(t, job("count = 1 + 1\n"+`note = "`+words+`"`)).Workloads[0].Count, 2)
	refusal{job("count = 1 + 1\n" + strings.Repeat("a = 1\n", 500_000)), 500_000, "too many values"}.check(t)
}

// The limits are checked a piece of the file at a time. The shift moves the end of
// each piece through every byte of a block, whose brackets are all text.
func TestLongHCLReadsTheSameWhereverItIsCut(t *testing.T) {
	const block = "meta {\na = <<E\n(((\nE\nb = \"((${1 +\n1}((\" /* (\n( */ # ((\n}\n"
	for shift := range len(block) {
		text := job(strings.Repeat(" ", shift) + strings.Repeat(block, 700) + "count = 1 + 1")
		equal(t, parse(t, text).Workloads[0].Count, 2)
	}
}

type endless struct{}

func (endless) Read(p []byte) (int, error) { return len(p), nil }

func TestFileOver64MiBIsRefused(t *testing.T) {
	path := filepath.Join(t.TempDir(), "large")
	if err := os.WriteFile(path, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	if err := os.Truncate(path, 64<<20+1); err != nil {
		t.Fatal(err)
	}
	for path, limit := range map[string]uint64{path: 1 << 20, "-": 320 << 20} {
		capped(t, limit, func() {
			_, err := spec.Read([]string{path}, spec.Options{Stdin: endless{}})
			if err == nil || !strings.Contains(err.Error(), "limit of 64 MiB") {
				t.Errorf("%s gave %v", path, err)
			}
		})
	}
}
