package spec_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/volclaim/volclaim/structs"
	"github.com/volclaim/volclaim/structs/spec"
)

// smallVolume is four lines long.
const smallVolume = `id = "data"
plugin_id = "disk"
access_mode = "single-node-writer"
attachment_mode = "file-system"
`

func files(texts ...string) []spec.File {
	var list []spec.File
	for i, text := range texts {
		list = append(list, spec.File{Name: fmt.Sprintf("f%d", i+1), Data: []byte(text)})
	}
	return list
}

func parse(t *testing.T, texts ...string) *spec.Bundle {
	t.Helper()
	bundle, err := spec.Parse(files(texts...), spec.Options{})
	if err != nil {
		t.Fatal(err)
	}
	return bundle
}

// plainVolume lacks the Equal method.
type plainVolume structs.VolumeSpec

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	// A slice stands in for the pointer, so that a diff shows a template's fields.
	templates := cmp.Transformer("template", func(v *structs.VolumeSpec) []plainVolume {
		if v == nil {
			return nil
		}
		return []plainVolume{plainVolume(*v)}
	})
	if diff := cmp.Diff(want, got, templates, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

// refusal is a file, and the line and words of its error.
type refusal struct {
	text  string
	line  int
	cause string
}

func (r refusal) check(t *testing.T) {
	t.Helper()
	bundle, err := spec.Parse(files(r.text), spec.Options{})
	got, ok := errors.AsType[*spec.Error](err)
	if !ok || bundle != nil || !errors.Is(err, structs.ErrInvalid) {
		t.Fatalf("got error %v, want an invalid file", err)
	}
	if got.Position != (spec.Position{File: "f1", Line: r.line}) || !strings.Contains(got.Cause, r.cause) {
		t.Errorf("got %q, want line %d and %q", err, r.line, r.cause)
	}
}

func checkRefusals(t *testing.T, refusals map[string]refusal) {
	t.Helper()
	for name, r := range refusals {
		t.Run(name, r.check)
	}
}

// warns wants one warning for each text, in order.
func warns(t *testing.T, bundle *spec.Bundle, texts ...string) {
	t.Helper()
	if len(bundle.Warnings) != len(texts) {
		t.Fatalf("got warnings %q, want %q", bundle.Warnings, texts)
	}
	for i, text := range texts {
		if got := bundle.Warnings[i].String(); !strings.Contains(got, text) {
			t.Errorf("got warning %q, want %q", got, text)
		}
	}
}

func fileSystem(mode structs.AccessMode) structs.Capability {
	return structs.Capability{AccessMode: mode, AttachmentMode: structs.FileSystem}
}

// allocations lists each allocation with the volumes that it asks for.
func allocations(bundle *spec.Bundle) []string {
	var lines []string
	for _, w := range bundle.Workloads {
		if w.PerNode {
			lines = append(lines, w.Job+" on each node")
		}
		for i := range w.Count {
			request := w.Request(i)
			line := request.Owner.String()
			for _, v := range request.Volumes {
				line += " " + string(v.VolumeKey(request.Owner).ID)
			}
			lines = append(lines, line)
		}
	}
	return lines
}
