package spec_test

import (
	"strings"
	"testing"

	"github.com/volclaim/volclaim/structs"
	"github.com/volclaim/volclaim/structs/spec"
)

// job puts body on the third line of a job.
func job(body string) string { return "job \"j\" {\ngroup \"g\" {\n" + body + "\n}\n}\n" }

// jobWithSource puts the expression on the fourth line.
func jobWithSource(expression string) string {
	return job("volume \"v\" {\nsource = " + expression + "\n}")
}

func TestEveryFormGivesTheSameJob(t *testing.T) {
	want := structs.Request{
		Owner: structs.Owner{ID: "prod/db/main/1", Namespace: "prod", Job: "db", Group: "main", Index: 1},
		Volumes: []structs.VolumeRequest{{
			Name: "data", Source: "db", PerAlloc: true, Intent: structs.IntentRead, Capability: fileSystem(structs.SingleNodeWriter),
			Mount: structs.MountOptions{Flags: []structs.Secret{structs.NewSecret("password=hunter2")}},
		}},
	}
	for _, name := range []string{"job.hcl", "job-hcl1.hcl", "job-api.json"} {
		t.Run(name, func(t *testing.T) {
			bundle := parse(t, fixture(t, name))
			equal(t, allocations(bundle), []string{"db.main[0] db[0]", "db.main[1] db[1]"})
			equal(t, bundle.Workloads[0].Request(1), want)
			warns(t, bundle)
		})
	}
}

func TestTypeAndCountDecideTheAllocations(t *testing.T) {
	for text, want := range map[string][]string{
		job(""):          {"j.g[0]"},
		job("count = 0"): nil,
		`job "j" { type = "system" group "g" {} }`:                    {"j on each node"},
		`job "j" { type = "sysbatch" group "g" {} }`:                  {"j on each node"},
		`{"ID": "j", "TaskGroups": [{"Name": "g", "Count": null}]}`:   {"j.g[0]"},
		`{"job": {"j": {"group": {"g": {"count": "${min(2, 3)}"}}}}}`: {"j.g[0]", "j.g[1]"},
	} {
		equal(t, allocations(parse(t, text)), want)
	}
}

func TestExpressionsWorkInFieldsThatAreRead(t *testing.T) {
	const declarations = `
variable "n" { default = 2 }
variable "unset" {}
variables { zones = ["a", "b"] }
locals { name = "disk-${var.n}" }
`
	for expression, want := range map[string]string{
		`local.name`:                                    "disk-2",
		`"${volume_id}"`:                                "${volume_id}",
		`"a-${attr.kernel.name}"`:                       "a-${attr.kernel.name}",
		`format("%s-%03d", "d", var.n)`:                 "d-002",
		`join("+", [for z in var.zones : upper(z)])`:    "A+B",
		`var.n > 1 ? "many" : var.unset`:                "many",
		`try(var.zones[5], "none")`:                     "none",
		`replace(base64decode("YS5i"), ".", "-")`:       "a-b",
		`"%{if length(var.zones) == 2}two%{endif}"`:     "two",
		`lookup(jsondecode("{\"a\": \"x\"}"), "a", "")`: "x",
	} {
		equal(t, allocations(parse(t, jobWithSource(expression)+declarations)), []string{"j.g[0] " + want})
	}
}

func TestVarsOverrideDefaultsAndTakeTheirType(t *testing.T) {
	text := job("count = var.n + 1\nvolume \"v\" {\nsource = var.list[1]\n}") +
		"variable \"n\" { default = 5 }\nvariable \"list\" { type = list(string) }"
	bundle, err := spec.Parse(files(text), spec.Options{Vars: map[string]string{"n": "0", "list": `["a", "b"]`, "spare": "x"}})
	if err != nil {
		t.Fatal(err)
	}
	equal(t, allocations(bundle), []string{"j.g[0] b"})
	warns(t, bundle, `no job declares the variable "spare"`)
}

func TestHostVolumesAndConstraintsAreSkippedWithAWarning(t *testing.T) {
	bundle := parse(t, job("constraint { value = file(\"x\") }\nvolume \"v\" {\ntype = \"host\"\nsource = var.absent\n}"))
	equal(t, allocations(bundle), []string{"j.g[0]"})
	warns(t, bundle, "f1:3: a constraint is skipped", "f1:4: volume \"v\" is skipped")
}

func TestOwnersDifferWhateverTheNames(t *testing.T) {
	bundle := parse(t, `job "a/b" { group "c" {} }`, `job "a" { group "b/c" {} }`, `job "a" { namespace = "x" group "b/c" {} }`,
		`job "p" { group "p" {} }`, "kind: Pod\nmetadata: {name: p}", "kind: Job\nmetadata: {name: p}")
	owners := map[structs.OwnerID]bool{}
	for _, w := range bundle.Workloads {
		owners[w.Request(0).Owner.ID] = true
	}
	equal(t, len(owners), 6)
}

func TestBadJobIsRefusedWithLineAndCause(t *testing.T) {
	checkRefusals(t, map[string]refusal{
		"no default":     {jobWithSource("var.id") + `variable "id" {}`, 4, "--var id=VALUE"},
		"cycle":          {jobWithSource("local.a") + "locals { a = local.a }", 8, "depends on itself"},
		"no quotes":      {jobWithSource("data"), 4, "a string needs double quotes"},
		"single quotes":  {jobWithSource("'data'"), 4, "straight double quotes"},
		"disk access":    {jobWithSource(`file("/etc/hostname")`), 4, `"file" is not available`},
		"pack":           {jobWithSource("[[ .my.source ]]"), 4, "unrendered template"},
		"levant":         {job("count = {{ .count }}"), 3, "unrendered template"},
		"near key":       {job("cuont = 2"), 3, `did you mean "count"`},
		"near in block":  {job("volume \"v\" {\nsource = \"a\"\nreadonly = true\n}"), 5, `did you mean "read_only"`},
		"near job":       {`jbo "j" {}`, 1, `did you mean "job"`},
		"twice in HCL 2": {job("count = 1\ncount = 1 + 1"), 4, `"count" is given twice`},
		"both versions":  {job("meta { \"a.b\" = 1 }\ncount = 1 + 1"), 4, "as HCL 2, it fails on line 3"},
		"no source":      {job(`volume "v" {}`), 3, "needs a source"},
		"no label":       {job(`volume { source = "a" }`), 3, "needs one label"},
		"fraction":       {job("count = 1.5"), 3, "whole number"},
		"twice":          {job(strings.Repeat("volume \"v\" { source = \"a\" }\n", 2)), 4, "given twice"},
	})
}

func TestNodesFileGivesReports(t *testing.T) {
	equal(t, parse(t, fixture(t, "nodes.hcl")).Nodes, []structs.NodeReport{
		{ID: "a1", Plugins: []structs.PluginReport{
			{ID: "disk", Healthy: true, MaxVolumes: 2, Topology: structs.Topology{"zone": "a"}}, {ID: "nfs"},
		}},
		{ID: "bare"},
	})
	refusal{"node \"a\" {\nplugin \"p\" {\nmax_volume = 1\n}\n}", 3, `did you mean "max_volumes"`}.check(t)
}
