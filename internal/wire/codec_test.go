package wire

import (
	"bytes"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/volclaim/volclaim/structs"
)

func mustMarshal(t testing.TB, v any) []byte {
	t.Helper()
	data, err := Marshal(v)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func TestFieldsAreNamedByTheirJSONTags(t *testing.T) {
	got := mustMarshal(t, structs.MountOptions{FSType: "xfs", Flags: []structs.Secret{structs.NewSecret("ro")}})
	if want := "\x82\xa5flags\x91\xc4\x02ro\xa7fs_type\xa3xfs"; string(got) != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestEqualMapsGiveEqualBytes(t *testing.T) {
	build := func() []byte {
		s := structs.Secrets{Inline: map[string]structs.Secret{}, Refs: map[structs.SecretUse]structs.SecretRef{}}
		for i := range 50 {
			s.Inline[fmt.Sprint(i)], s.Refs[structs.SecretUse(fmt.Sprint(i))] = structs.NewSecret("x"), structs.SecretRef{Name: "y"}
		}
		return mustMarshal(t, s)
	}
	if first, second := build(), build(); !bytes.Equal(first, second) {
		t.Error("the order of a map shows")
	}
}

func TestValuesOfEveryWidthRoundTripAndShareNoMemory(t *testing.T) {
	type value struct {
		Signed   []int64
		Unsigned []uint64
		Single   float32
		Double   float64
		Times    []time.Time
		Texts    []string
		Bytes    [][]byte
		Lists    [][]bool
		Maps     []map[int]bool
		Secrets  []structs.Secret
	}
	want := value{
		Single: 1.5, Double: math.Pi, Times: []time.Time{time.Unix(1, 0), time.Unix(1, 1), time.Unix(1<<40, 1)},
		Secrets: []structs.Secret{{}, structs.NewSecret("\xff\x00"), structs.NewSecret("password")},
	}
	for shift := range 64 {
		want.Signed, want.Unsigned = append(want.Signed, -1<<shift), append(want.Unsigned, 1<<shift)
	}
	for _, n := range []int{1, 15, 16, 31, 32, 255, 256, 1 << 16} {
		m := map[int]bool{}
		for i := range n {
			m[i] = true
		}
		want.Texts, want.Bytes = append(want.Texts, strings.Repeat("a", n)), append(want.Bytes, bytes.Repeat([]byte{1}, n))
		want.Lists, want.Maps = append(want.Lists, make([]bool, n)), append(want.Maps, m)
	}
	data := mustMarshal(t, want)
	var got value
	if err := UnmarshalStrict(data, &got); err != nil {
		t.Fatal(err)
	}
	clear(data)
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%.2000s", diff)
	}
}

func TestOnlyStrictDecodingRefusesAnUnknownField(t *testing.T) {
	data := mustMarshal(t, map[string]any{"id": "a", "new\x1b[2J": []int{1}})
	var key structs.VolumeKey
	if err := Unmarshal(data, &key); err != nil || key.ID != "a" {
		t.Errorf("got %v and %v", key, err)
	}
	if err := UnmarshalStrict(data, &key); err == nil || strings.Contains(err.Error(), "\x1b") {
		t.Errorf("got %q", err)
	}
}

func TestMalformedDataIsRefusedBeforeItIsDecoded(t *testing.T) {
	for data, says := range map[string]string{
		"":                                     "past the end",
		"\xdd\xff\xff\xff\xff":                 "past the end",
		"\xdf\xff\xff\xff\xff":                 "past the end",
		"\x91\xdb\xff\xff\xff\xff":             "past the end",
		"\x91\xc6\xff\xff\xff\xff":             "past the end",
		"\x91\xdd\x00":                         "past the end",
		"\xc1":                                 "no value starts",
		"\x90\x90":                             "follow the value",
		strings.Repeat("\x91", 1<<20) + "\x01": "nested",
	} {
		var v any
		if err := Unmarshal([]byte(data), &v); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("%.20q gives %v, want %q", data, err, says)
		}
	}
}
