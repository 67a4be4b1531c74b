package api

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
)

// Check compares features with the record at path. A recorded line that is gone
// is always an error. A new one is too, unless update is set: then it is recorded.
func Check(path string, features []string, update bool) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	recorded := strings.FieldsFunc(string(data), func(r rune) bool { return r == '\n' || r == '\r' })
	if gone := without(recorded, features); len(gone) > 0 {
		return fmt.Errorf("this breaks programs that use what %s promises:\n%s", path, strings.Join(gone, "\n"))
	}
	added := without(features, recorded)
	switch {
	case len(added) == 0:
		return nil
	case update:
		return os.WriteFile(path, []byte(strings.Join(slices.Sorted(slices.Values(features)), "\n")+"\n"), 0o644)
	}
	return errors.New("run `make api` to promise these for good, or unexport them:\n" + strings.Join(added, "\n"))
}

func without(lines, others []string) []string {
	return slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return slices.Contains(others, line) })
}
