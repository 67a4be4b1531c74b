// Package property makes the property tests repeatable, and draws values for those of encodings.
package property

import (
	"flag"
	"os"
	"strconv"
)

// Seed is called from TestMain. It fixes the seed of pgregory.net/rapid, so that a test
// fails only because the code has changed, and sets how many cases each property gets.
// The variables RAPID_SEED and RAPID_CHECKS, which "make property" sets, take precedence.
func Seed(checks int) {
	for _, setting := range []struct{ variable, flag, value string }{
		{"RAPID_SEED", "rapid.seed", "1"},
		{"RAPID_CHECKS", "rapid.checks", strconv.Itoa(checks)},
		{"RAPID_NOFAILFILE", "rapid.nofailfile", "true"},
	} {
		if os.Getenv(setting.variable) != "" {
			continue
		}
		if err := flag.Set(setting.flag, setting.value); err != nil {
			panic(err)
		}
	}
}
