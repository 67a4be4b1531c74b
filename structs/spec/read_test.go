package spec_test

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/volclaim/volclaim/structs"
	"github.com/volclaim/volclaim/structs/spec"
)

func fixture(t testing.TB, name string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join("testdata", name))
	if err != nil {
		t.Fatal(err)
	}
	return strings.ReplaceAll(string(data), "\r\n", "\n")
}

func fixtures(t testing.TB, pattern string) map[string]string {
	t.Helper()
	names, _ := fs.Glob(os.DirFS("testdata"), pattern)
	if len(names) == 0 {
		t.Fatalf("no fixture matches %s", pattern)
	}
	texts := map[string]string{}
	for _, name := range names {
		texts[name] = fixture(t, name)
	}
	return texts
}

// content is all that a bundle declares.
func content(bundle *spec.Bundle) []any {
	all := []any{bundle.Classes, bundle.Volumes, bundle.Nodes, bundle.Secrets, allocations(bundle)}
	for _, w := range bundle.Workloads {
		all = append(all, w.Request(0))
	}
	return all
}

func TestEditorsChangeNothing(t *testing.T) {
	indentWith := func(unit string) func(string) string {
		return func(s string) string {
			return regexp.MustCompile(`(?m)^(  )+`).ReplaceAllStringFunc(s, func(indent string) string { return strings.Repeat(unit, len(indent)/2) })
		}
	}
	utf16 := func(order unicode.Endianness, mark unicode.BOMPolicy) func(string) string {
		return func(s string) string {
			s, _ = unicode.UTF16(order, mark).NewEncoder().String(s)
			return s
		}
	}
	for change, apply := range map[string]func(string) string{
		"mark":            func(s string) string { return "\uFEFF" + s },
		"UTF-16 LE":       utf16(unicode.LittleEndian, unicode.UseBOM),
		"UTF-16 BE":       utf16(unicode.BigEndian, unicode.UseBOM),
		"unmarked LE":     utf16(unicode.LittleEndian, unicode.IgnoreBOM),
		"unmarked BE":     utf16(unicode.BigEndian, unicode.IgnoreBOM),
		"CRLF":            strings.NewReplacer("\n", "\r\n").Replace,
		"trailing spaces": strings.NewReplacer("\n", "  \n").Replace,
		"no last newline": strings.TrimSpace,
		"comment":         func(s string) string { return "# {{ not a template }}\n\n" + s },
		"Windows-1252":    func(s string) string { return "# caf\xe9\n" + s },
		"fence":           func(s string) string { return "```text\n" + s + "```\n" },
		"tabs":            indentWith("\t"),
		"pasted indent":   indentWith("\u00a0\u00a0"),
		"pasted key":      strings.NewReplacer("kind: ", "kind:\u00a0", "count = ", "count\u00a0=\u00a0").Replace,
	} {
		for name, text := range fixtures(t, "*.*") {
			t.Run(change+"/"+name, func(t *testing.T) { equal(t, content(parse(t, apply(text))), content(parse(t, text))) })
		}
	}
	warns(t, parse(t, smallVolume+"\u00a0name = \"a\""), "f1:5: non-breaking spaces")
}

func TestWindows1252IsReadWithAWarning(t *testing.T) {
	for name, text := range map[string]string{
		"throughout":   smallVolume + "name = \"caf\xe9\"",
		"after a mark": "\uFEFF" + smallVolume + "name = \"caf\xe9\"",
		"beside UTF-8": smallVolume + "# caf\xe9\nname = \"café\"",
	} {
		t.Run(name, func(t *testing.T) {
			bundle := parse(t, text)
			equal(t, bundle.Volumes[0].Name, "café")
			warns(t, bundle, "f1:5: the text is not UTF-8")
		})
	}
}

// An editor writes a tab for each full tab stop, and spaces for the rest.
func TestYAMLReadsTheSameAtEachTabWidth(t *testing.T) {
	text := fixture(t, "manifests.yaml")
	for _, width := range []int{2, 4, 8} {
		tabbed := regexp.MustCompile(`(?m)^ +`).ReplaceAllStringFunc(text, func(indent string) string {
			return strings.ReplaceAll(indent, strings.Repeat(" ", width), "\t")
		})
		if tabbed == text {
			t.Fatalf("the fixture has no indentation of %d", width)
		}
		equal(t, content(parse(t, tabbed)), content(parse(t, text)))
	}
}

func TestDirectoryMeansItsKnownFilesInByteOrder(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{
		"a.txt": object("Pod", "a", ""), "B": object("Pod", "B", ""), "Chart.yaml": "apiVersion: v2\nname: app",
		"README.md": "# Use\n```\nkind: Pod\n```\n", "sub/c.yaml": object("Pod", "c", ""),
	} {
		path := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	bundle, err := spec.Read([]string{dir, "-"}, spec.Options{Stdin: strings.NewReader(job(""))})
	if err != nil {
		t.Fatal(err)
	}
	equal(t, allocations(bundle), []string{"B.B[0]", "a.a[0]", "j.g[0]"})
	warns(t, bundle, "Chart.yaml: skipped", "README.md: skipped", "sub: skipped: a folder")

	if err := os.WriteFile(filepath.Join(dir, "broken"), []byte("kind: Pod\nspec: ["), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := spec.Read([]string{dir}, spec.Options{}); !errors.Is(err, structs.ErrInvalid) {
		t.Errorf("a broken manifest in a directory gave %v", err)
	}
}

func TestNamedFileMustBeOfAKnownKind(t *testing.T) {
	checkRefusals(t, map[string]refusal{
		"empty": {"", 0, "the file is empty"},
		"prose": {"Dear reader,", 1, "not a Nomad volume or job"},
		"JSON":  {`{"a": 1}`, 1, "not a Nomad volume or job"},
	})
}

func TestAbsentFileKeepsItsCauseAndEscapesItsName(t *testing.T) {
	_, err := spec.Read([]string{"absent\u009b2J"}, spec.Options{})
	if !errors.Is(err, fs.ErrNotExist) || !strings.HasPrefix(err.Error(), `absent\u009b2J: `) {
		t.Errorf("got %q", err)
	}
}

// TestNoTypoBesideASecretShowsIt damages each byte of each line that holds one.
func TestNoTypoBesideASecretShowsIt(t *testing.T) {
	refused := 0
	for name, text := range fixtures(t, "*.*") {
		for _, line := range regexp.MustCompile(`.*hunter2.*\n`).FindAllStringIndex(text, -1) {
			for at := line[0]; at < line[1]; at++ {
				for _, typo := range []string{"", `"`, ": ", "${", "\n"} {
					bundle, err := spec.Parse(files(text[:at]+typo+text[at+1:]), spec.Options{})
					said := fmt.Sprint(err)
					if err == nil {
						said = fmt.Sprint(bundle.Warnings, bundle.Missing)
					} else {
						refused++
					}
					if strings.Contains(said, "hunter") {
						t.Errorf("%s with %q at byte %d: %s", name, typo, at, said)
					}
				}
			}
		}
	}
	if refused == 0 {
		t.Error("no typo was refused")
	}
}

func TestUnquotedSecretIsNotShown(t *testing.T) {
	for _, text := range []string{"secrets { a = hunter2 }", "secrets = hunter2", "secrets { a = hunter2() }", "mount_options { mount_flags = [hunter2] }"} {
		if _, err := spec.Parse(files(smallVolume+text), spec.Options{}); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s gave %v", text, err)
		}
	}
}
