package api_test

import (
	"flag"
	"go/importer"
	"go/token"
	"io"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/volclaim/volclaim/internal/tools/api"
)

var update = flag.Bool("update", false, "record what has been added to the API")

func goList(t *testing.T, args ...string) []string {
	t.Helper()
	cmd := exec.Command("go", append([]string{"list"}, args...)...)
	cmd.Dir, cmd.Stderr = "../../..", os.Stderr
	out, err := cmd.Output()
	if err != nil || len(out) == 0 {
		t.Fatalf("go list %q: %q, %v", args, out, err)
	}
	return strings.Fields(string(out))
}

func TestLibraryIsAsRecorded(t *testing.T) {
	exports := make(map[string]string)
	imports := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) { return os.Open(exports[path]) })
	var features []string
	for _, path := range goList(t, "-f", `{{if ne .Name "main"}}{{.ImportPath}}{{end}}`, "./...") {
		if strings.Contains(path, "/internal/") {
			continue
		}
		exports[path] = strings.Join(goList(t, "-export", "-f", "{{.Export}}", path), " ")
		pkg, err := imports.Import(path)
		if err != nil {
			t.Fatal(err)
		}
		features = append(features, api.Features(pkg)...)
	}
	if err := api.Check("../../../api/library.txt", features, *update); err != nil {
		t.Error(err)
	}
	foreign := regexp.MustCompile(`\b(csi|grpc|control|mounter|wire|syntax|journal|csiconn|mountpoint|machine|section|change|cursor|placed|private)\.`)
	for _, feature := range features {
		if foreign.MatchString(feature) {
			t.Errorf("a generated or internal type is in the API: %s", feature)
		}
	}
}

// The linter checks the imports inside the module. This checks what they bring in from outside.
func TestPackagesLinkOnlyTheLibrariesTheyNeed(t *testing.T) {
	const foreign = `{{if not .Standard}}{{.ImportPath}}{{end}}`
	for _, c := range []struct {
		rule, forbidden string
		list            []string
	}{
		{"the rules link neither gRPC, raft, HCL nor YAML", `grpc|raft|hcl|yaml`, []string{"-deps", "-f", foreign, "./state", "./scheduler"}},
		{"the log links neither gRPC, HCL nor YAML", `grpc|hcl$|hcl/|yaml`, []string{"-deps", "-f", foreign, "./raftfsm"}},
		{"a host on its own log links no raft library", `hashicorp/raft|boltdb`, []string{"-deps", "-f", foreign, "./raftfsm/replica", "./scheduler", "./csimanager"}},
		{"the CSI side links no raft", `raft`, []string{"-deps", "-f", foreign, "./csimanager"}},
	} {
		for _, path := range goList(t, c.list...) {
			if regexp.MustCompile(c.forbidden).MatchString(path) {
				t.Errorf("%s, but here is %s", c.rule, path)
			}
		}
	}
}
