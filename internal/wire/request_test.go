package wire

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/volclaim/volclaim/internal/limits"
	"github.com/volclaim/volclaim/structs"
)

const (
	array32  = 0xdd
	map32    = 0xdf
	emptyMap = 0x80
)

// repeated encodes an array or a map that has the same item count times.
func repeated(kind byte, count int, item ...byte) []byte {
	return append(binary.BigEndian.AppendUint32([]byte{kind}, uint32(count)), bytes.Repeat(item, count)...)
}

func TestMessageMayHoldItemsUpToEachLimit(t *testing.T) {
	for _, c := range []struct {
		name    string
		limit   int
		message func(n int) []byte
	}{
		{"one list", limits.Items, func(n int) []byte { return repeated(array32, n, emptyMap) }},
		{"a map that stands for a list", limits.Items, func(n int) []byte { return repeated(map32, (n+1)/2, emptyMap, emptyMap) }},
		{"lists in a list", limits.Records, func(n int) []byte {
			full := repeated(array32, 99_999, emptyMap)
			return slices.Concat(repeated(array32, 10), bytes.Repeat(full, 9), repeated(array32, n-900_001, emptyMap))
		}},
		{"numbers", limits.Values, func(n int) []byte { return repeated(array32, n-1, 0) }},
	} {
		if err := CheckItems(c.message(c.limit)); err != nil {
			t.Errorf("%s at the limit: %v", c.name, err)
		}
		if err := CheckItems(c.message(c.limit + 1)); !strings.Contains(fmt.Sprint(err), fmt.Sprint("limit is ", c.limit)) {
			t.Errorf("%s beyond the limit: %v", c.name, err)
		}
	}
}

func TestRequestOfTooManyItemsIsNotDecoded(t *testing.T) {
	var requests []structs.Request
	if err := UnmarshalRequest(repeated(array32, limits.Items+1, emptyMap), &requests); err == nil || requests != nil {
		t.Errorf("got %d requests and %v", len(requests), err)
	}
	many := make([]structs.Request, limits.Items+1)
	if err := CheckProposalItems(mustEncode(t, structs.Proposal{Command: &structs.Reserve{Requests: many}})); err == nil {
		t.Error("a proposal of as many passed")
	}
}

func TestUnknownFieldOfARequestIsToldFromDamage(t *testing.T) {
	if err := UnmarshalRequest(mustMarshal(t, map[string]int{"newer": 1}), new(structs.Request)); !errors.Is(err, ErrUnknownFormat) {
		t.Errorf("an unknown field: %v", err)
	}
	if err := UnmarshalRequest(mustMarshal(t, map[string]int{"owner": 1}), new(structs.Request)); err == nil || errors.Is(err, ErrUnknownFormat) {
		t.Errorf("a field of the wrong type: %v", err)
	}
}
