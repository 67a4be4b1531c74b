package spec_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/volclaim/volclaim/structs/spec"
)

func directory(t *testing.T, texts map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	for name, text := range texts {
		path := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func read(t *testing.T, options spec.Options, paths ...string) *spec.Bundle {
	t.Helper()
	bundle, err := spec.Read(paths, options)
	if err != nil {
		t.Fatal(err)
	}
	return bundle
}

func TestFolderIsReadOrNamedInAWarning(t *testing.T) {
	dir := directory(t, map[string]string{
		"a": object("Pod", "a", ""), "b/c/d": object("Pod", "d", ""), "e": object("Pod", "e", ""), ".git/HEAD": "ref: main",
	})
	if err := os.Mkdir(filepath.Join(dir, "empty"), 0o700); err != nil {
		t.Fatal(err)
	}
	warns(t, read(t, spec.Options{}, dir), "b: skipped: a folder")
	warns(t, read(t, spec.Options{}, dir, dir+"/b/"), "c: skipped: a folder", "no file of a known kind")

	bundle := read(t, spec.Options{Recursive: true}, dir)
	equal(t, allocations(bundle), []string{"a.a[0]", "d.d[0]", "e.e[0]"})
	warns(t, bundle)

	if err := os.Symlink(dir, filepath.Join(dir, "b", "up")); err != nil {
		t.Skip(err)
	}
	warns(t, read(t, spec.Options{Recursive: true}, dir), "up: skipped: a link")
}

func TestAnotherToolsFileSaysWhatToRun(t *testing.T) {
	for _, test := range []struct{ name, text, run string }{
		{"kustomization.yaml", "namespace: shop\nresources: [pod]", "kubectl kustomize"},
		{"overlay", "apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization", "kubectl kustomize"},
		{"component", "apiVersion: kustomize.config.k8s.io/v1alpha1\nkind: Component", "kubectl kustomize"},
		{"chart", "apiVersion: v2\nname: app\nversion: 1.0.0\ntype: application", "helm template"},
		{"release", "apiVersion: helm.toolkit.fluxcd.io/v2\nkind: HelmRelease", "helm template"},
		{"stack.yaml", "name: shop\nservices: {db: {}}\nvolumes: {data: {}}", "kompose convert"},
		{"stack.json", `{"services": {"db": {}}, "volumes": {"data": {}}}`, "kompose convert"},
		{"secret", "kind: Secret\nmetadata: {name: s}\nstringData: {a: 'ENC[x]'}\nsops: {version: 3}", "sops --decrypt"},
		{"metadata.hcl", "pack {\nname = \"app\"\n}", "nomad-pack render"},
	} {
		dir := directory(t, map[string]string{test.name: test.text, "pod": object("Pod", "p", "")})
		warns(t, read(t, spec.Options{}, dir), test.run)
		if bundle, err := spec.Read([]string{filepath.Join(dir, test.name)}, spec.Options{}); err == nil {
			warns(t, bundle, test.run)
		} else if !strings.Contains(err.Error(), test.run) {
			t.Errorf("%s gave %q, want %q", test.name, err, test.run)
		}
	}
}

func TestErrorBesideAKustomizationNamesIt(t *testing.T) {
	dir := directory(t, map[string]string{"a-patch": object("PersistentVolumeClaim", "c", ""), "kustomization.yaml": "patches: [{path: a-patch}]"})
	if _, err := spec.Read([]string{dir}, spec.Options{}); err == nil || !strings.Contains(err.Error(), "kubectl kustomize") {
		t.Errorf("got %v", err)
	}
}

func TestOneKeyInCommonDoesNotDecideAFilesKind(t *testing.T) {
	checkRefusals(t, map[string]refusal{
		"workflow": {"name: test\non: push\njobs: {}", 1, "not a Nomad volume or job"},
		"package":  {`{"name": "a", "type": "module", "version": "1", "scripts": {}}`, 1, "not a Nomad volume or job"},
		"values":   {"image: a\nreplicas: 1\nnode: {enabled: true}", 1, "not a Nomad volume or job"},
		"nodes":    {"x-defaults: {}\nnode: {a: {plugin: {d: {healthy: maybe}}}}", 2, "healthy must be true or false"},
		"volume":   {"name = \"a\"\ntype = \"csi\"\nsize = 1", 1, "needs a plugin_id"},
	})
}
