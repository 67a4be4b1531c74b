package spec

import (
	"path/filepath"

	"github.com/volclaim/volclaim/structs/spec/internal/syntax"
)

// These files mean manifests only once another tool has worked on them. Each text says
// what the file is and what to run. None holds the file's name, which a user could paste
// into a shell.
const (
	kustomization = "a kustomization, whose namespace, names and patches volclaim doesn't apply; " +
		"run `kubectl kustomize DIR | volclaim place -`"
	helmChart   = "a Helm chart, which volclaim doesn't render; run `helm template NAME DIR | volclaim place -`"
	nomadPack   = "a Nomad pack, which volclaim doesn't render; run `nomad-pack render DIR --to-dir OUT`, and give the result"
	sopsFile    = "a Secret that SOPS has encrypted; run `sops --decrypt FILE`, and give the result"
	composeFile = "a Compose file, which volclaim doesn't read; run `kompose convert --stdout -f FILE | volclaim place -`"
)

// toolOfFile describes a file that marks its directory as a tool's input, or returns "".
func toolOfFile(name string) string {
	switch filepath.Base(name) {
	case "kustomization.yaml", "kustomization.yml", "Kustomization":
		return kustomization
	case "Chart.yaml":
		return helmChart
	}
	return ""
}

// toolOf describes a document that is another tool's input, or returns "".
func (l *loader) toolOf(v syntax.Value) string {
	switch {
	case !v.IsMap() || isNomadVolume(v.AnyCase()):
		return ""
	case l.source.Language == syntax.HCL:
		if v.Has("pack") {
			return nomadPack
		}
		return ""
	case isManifest(v):
		// readOtherKind tells of a kustomization that has its kind.
		return ""
	case v.Has("services") && v.Get("services").IsMap():
		return composeFile
	case v.Has("apiVersion") && v.Has("name") && v.Has("version"):
		return helmChart
	}
	return toolOfFile(l.file)
}
