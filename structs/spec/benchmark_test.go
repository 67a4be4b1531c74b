package spec_test

import (
	"strconv"
	"strings"
	"testing"

	"github.com/volclaim/volclaim/structs/spec"
)

func BenchmarkParseManifests(b *testing.B) {
	var documents []string
	for i := range 1000 {
		name := "v" + strconv.Itoa(i)
		documents = append(documents, volume(name, "1Gi", ""), claim(name, "1Gi", ""), object("Deployment", name, podTemplate))
	}
	input := files(strings.Join(documents, "---\n"))
	b.SetBytes(int64(len(input[0].Data)))
	b.ReportAllocs()
	for b.Loop() {
		if _, err := spec.Parse(input, spec.Options{}); err != nil {
			b.Fatal(err)
		}
	}
}
