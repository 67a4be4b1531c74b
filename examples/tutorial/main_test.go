package main

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/volclaim/volclaim/internal/testkit/mounttest"
)

const page = "../../docs/tutorial.md"

func TestMain(m *testing.M) { mounttest.Main(m) }

func TestPageShowsExactlyThisProgram(t *testing.T) {
	if shown := codeBlocks(t, "go"); shown != readFile(t, "main.go") {
		t.Errorf("the Go blocks of %s differ from main.go. Together they are:\n%s", page, shown)
	}
}

func TestProgramPrintsWhatThePageSaysAndKeepsItsFile(t *testing.T) {
	mounttest.Require(t)
	defer goleak.VerifyNone(t)
	first := codeBlocks(t, "text")
	second := strings.Replace(first, `"hello\n"`, `"hello\nhello\n"`, 1)

	// The page gives the program a relative path.
	dir := mounttest.TempDir(t)
	t.Chdir(dir)
	for _, want := range []string{first, second} {
		if got := outputOfRun(t, "data"); got != want {
			t.Errorf("got\n%swant\n%s", got, want)
		}
		mounttest.AssertNoMounts(t, dir)
	}

	// Only a real mount takes a write from the node's directory to the plugin's.
	files, err := filepath.Glob("data/storage/volumes/*/hello.txt")
	if err != nil || len(files) != 1 {
		t.Fatalf("the storage has the files %q (error: %v), want one", files, err)
	}
	if got, want := readFile(t, files[0]), "hello\nhello\n"; got != want {
		t.Errorf("the volume's file holds %q, want %q", got, want)
	}
}

// codeBlocks returns the page's blocks in one language, with an empty line between them.
func codeBlocks(t *testing.T, language string) string {
	t.Helper()
	fenced := regexp.MustCompile("(?ms)^```" + language + "\n(.*?)^```$")
	var blocks []string
	for _, match := range fenced.FindAllStringSubmatch(readFile(t, page), -1) {
		blocks = append(blocks, match[1])
	}
	return strings.Join(blocks, "\n")
}

// outputOfRun runs the program on dir, and returns its standard output.
func outputOfRun(t *testing.T, dir string) string {
	t.Helper()
	out, err := os.Create(filepath.Join(t.TempDir(), "stdout"))
	if err != nil {
		t.Fatal(err)
	}
	defer out.Close()
	stdout := os.Stdout
	defer func() { os.Stdout = stdout }()
	os.Stdout = out
	if err := run(t.Context(), dir); err != nil {
		t.Fatal(err)
	}
	return readFile(t, out.Name())
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}
