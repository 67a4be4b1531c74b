// Package wording has the phrases that messages of several packages share. Refusals use
// them and are stored, so a phrase changes only with a level.
package wording

import (
	"cmp"
	"strconv"
)

// Plural returns "1 volume" or "2 volumes".
func Plural(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return strconv.Itoa(n) + " " + noun
}

// Cause returns the message of an unhealthy plugin, which may have given none.
func Cause(message string) string { return cmp.Or(message, "it gives no cause") }
