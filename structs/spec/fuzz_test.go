package spec_test

import (
	"errors"
	"strings"
	"testing"
	"unicode"

	"github.com/volclaim/volclaim/structs/spec"
)

func FuzzNomadVolume(f *testing.F) { fuzzFiles(f, "volume*") }
func FuzzNomadJob(f *testing.F)    { fuzzFiles(f, "job*") }
func FuzzManifests(f *testing.F)   { fuzzFiles(f, "*.yaml") }
func FuzzNodes(f *testing.F)       { fuzzFiles(f, "nodes*") }

func FuzzExpression(f *testing.F) {
	for _, seed := range []string{
		`format("%s-%03d", "a", 1)`, `join("", [for k, v in {a = 1} : "${k}${v}" if v > 0])`, `"%{for x in range(2)}${x}%{endfor}"`,
		`try(tonumber("1") / 0, regex("a+", "aa"))`, `keys(zipmap(split(",", "a,b"), flatten([[1], [null]])))[0]`, `[{a = "x"}][*].a[0]`,
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, expression string) { checkInvariants(t, jobWithSource(expression)) })
}

func fuzzFiles(f *testing.F, pattern string) {
	for _, text := range fixtures(f, pattern) {
		f.Add(text)
	}
	f.Fuzz(checkInvariants)
}

func checkInvariants(t *testing.T, text string) {
	printable := func(message string) {
		if strings.ContainsFunc(message, unicode.IsControl) {
			t.Errorf("%q holds a control character", message)
		}
	}
	bundle, err := spec.Parse(files(text), spec.Options{})
	if err != nil {
		if e, ok := errors.AsType[*spec.Error](err); !ok || e.File != "f1" || e.Cause == "" {
			t.Errorf("%q lacks a file or a cause", err)
		}
		printable(err.Error())
		return
	}
	for _, w := range bundle.Warnings {
		printable(w.String())
	}
	for _, m := range bundle.Missing {
		printable(m.String())
	}
	for _, class := range bundle.Classes {
		err = errors.Join(err, class.Validate())
	}
	for _, volume := range bundle.Volumes {
		err = errors.Join(err, volume.Validate())
	}
	for _, node := range bundle.Nodes {
		err = errors.Join(err, node.Validate())
	}
	for _, w := range bundle.Workloads {
		request := w.Request(0)
		err = errors.Join(err, request.Validate())
	}
	if err != nil {
		t.Error(err)
	}
}
