package compact

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/volclaim/volclaim/internal/testkit/property"
	"github.com/volclaim/volclaim/internal/wire"
	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
)

var record = flag.Bool("record", false, "write testdata/rows.bin anew, which is right only until format 2 is released")

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func encode[Row any](rows ...Row) (records []byte) {
	e := must(NewEncoder[Row]())
	for i := range rows {
		records = e.Append(records, &rows[i])
	}
	return e.Flush(records)
}

func decode[Row any](records []byte) (rows []Row, err error) {
	for d := must(NewDecoder[Row]()); len(records) > 0 && err == nil; {
		var row Row
		records, err = d.Cut(records, &row)
		rows = append(rows, row)
	}
	return rows, err
}

// randomRows are of no state: any field may have any value.
func randomRows(seed uint64, count int) []state.Row {
	random, rows := rand.New(rand.NewPCG(seed, 0)), make([]state.Row, count)
	for i := range rows {
		property.Fill(random, &rows[i], random.Float64())
	}
	return rows
}

func TestRowsComeBackAsTheyDoFromMsgpack(t *testing.T) {
	for seed := range uint64(20) {
		rows := randomRows(seed, 20)
		want := make([]state.Row, len(rows))
		for i := range rows {
			if err := wire.UnmarshalStrict(must(wire.Marshal(&rows[i])), &want[i]); err != nil {
				t.Fatal(err)
			}
		}
		records := encode(rows...)
		got := must(decode[state.Row](records))
		if !reflect.DeepEqual(want, got) {
			t.Fatalf("seed %d (-want +got):\n%.2000s", seed, cmp.Diff(want, got))
		}
		if !bytes.Equal(encode(got...), records) || !bytes.Equal(encode(want...), records) {
			t.Fatalf("seed %d: equal rows give other bytes when they share other memory", seed)
		}
		if clear(records); !reflect.DeepEqual(want, got) {
			t.Fatalf("seed %d: the rows keep a part of the input", seed)
		}
	}
}

// Package wire's record of the fields doesn't tell a struct from a pointer to one, but this format does.
func TestEveryRecordedFieldIsReadAndWrittenAsItWas(t *testing.T) {
	const path = "testdata/rows.bin"
	if *record {
		var row state.Row
		property.Fill(rand.New(rand.NewPCG(1, 0)), &row, 1)
		if err := os.WriteFile(path, encode(row), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	recorded := must(os.ReadFile(path))
	if rows, err := decode[state.Row](recorded); err != nil || !bytes.Equal(encode(rows...), recorded) {
		t.Errorf("a stored field has changed its name or type: %v", err)
	}
}

type (
	sample struct {
		Own *part `json:"own,omitempty"`
	}
	part struct {
		Flag   bool              `json:"flag,omitempty"`
		Groups [][]string        `json:"groups,omitempty"`
		Labels map[string]string `json:"labels,omitempty"`
		Limit  *int8             `json:"limit,omitempty"`
		Name   string            `json:"name,omitempty"`
	}
)

func TestBytesAreAsTheManualSays(t *testing.T) {
	row := sample{&part{Flag: true, Labels: map[string]string{"b": "a", "a": ""}, Limit: new(int8(-2)), Name: "a"}}
	want := "\x0eown" + "\x5aflag,labels,limit,name" + "\x05a" + "\x05b" + "\x15\x02\x01\x00\x02\x01" + "\x05\x03" +
		strings.Repeat("\x18\x01\x02\x01\x03\x04\x01", 2)
	if got := encode(row, row); string(got) != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestRowsShareAllButWhatTheirOwnFieldsPointTo(t *testing.T) {
	row := func() sample {
		return sample{&part{Groups: [][]string{{"a"}}, Labels: map[string]string{"a": "b"}, Limit: new(int8(1))}}
	}
	shared, sharer := []sample{row(), row()}, must(NewSharer[sample]())
	if err := errors.Join(sharer.Share(&shared[0]), sharer.Share(&shared[1])); err != nil {
		t.Fatal(err)
	}
	for _, rows := range [][]sample{must(decode[sample](encode(row(), row()))), shared} {
		a, b := rows[0].Own, rows[1].Own
		if a.Labels["new"] = "seen"; a == b || a.Limit != b.Limit || &a.Groups[0] != &b.Groups[0] || b.Labels["new"] != "seen" {
			t.Errorf("the rows are %p %+[1]v and %p %+[2]v", a, b)
		}
	}
}

func TestListIsNotTakenForALongerOneAtItsAddress(t *testing.T) {
	groups := [][]string{{strings.Repeat("a", maxExpansion)}, {"b"}}
	want := []sample{{&part{Groups: groups}}, {&part{Groups: groups[:1]}}}
	if diff := cmp.Diff(want, must(decode[sample](encode(want...)))); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestLaterFieldLeavesNoTraceUntilItIsSet(t *testing.T) {
	type later struct {
		Own *struct {
			Name  string         `json:"name,omitempty"`
			Added structs.Limit  `json:"added,omitempty"`
			More  map[string]int `json:"more,omitempty"`
		} `json:"own,omitempty"`
	}
	records := encode(sample{&part{Name: "a"}})
	rows := must(decode[later](records))
	if rows[0].Own.More = map[string]int{}; !bytes.Equal(encode(rows...), records) {
		t.Error("a build with more fields writes other bytes")
	}
	rows[0].Own.Added.Max = 1
	if _, err := decode[sample](encode(rows...)); !errors.Is(err, wire.ErrUnknownFormat) || !strings.Contains(err.Error(), `"added"`) {
		t.Errorf("a field that the reader lacks gives %v", err)
	}
}

func TestMalformedRecordsAreRefused(t *testing.T) {
	// withField gives the row's part one field, whose value is item 2.
	withField := func(name, item string) string {
		records := appendRecord([]byte("\x0eown\x05a"), shapeRecord, name)
		return string(appendRecord(records, itemRecord, item)) + "\x0c\x01\x02\x02"
	}
	for _, c := range []struct {
		records, says string
		kind          error
	}{
		{"\x05a", "cut off", wire.ErrDamaged},
		{strings.Repeat("\xff", 11), "too long", wire.ErrDamaged},
		{"\xfd\xff\xff\xff\x0f", "past the end", wire.ErrDamaged},
		{"\x04\x01", "comes before", wire.ErrDamaged},
		{"\x08\x00\x00", "follow a value", wire.ErrDamaged},
		{"\x03", "of kind 3", wire.ErrUnknownFormat},
		{withField("groups", "\xff\xff\xff\xff\x0f"), "past the end", wire.ErrDamaged},
		{withField("groups", "\x01\x03"), "comes before", wire.ErrDamaged},
		{withField("groups", "\x00\x00"), "follow a value", wire.ErrDamaged},
		{withField("labels", "\x02\x01\x01\x01\x01"), "key twice", wire.ErrDamaged},
		{withField("limit", "\x80\x02"), "too large", wire.ErrUnknownFormat},
		{withField("flag", ""), "too large", wire.ErrUnknownFormat},
		{withField("name,name", ""), "no field", wire.ErrUnknownFormat},
		{withField("\x1b[2J", ""), `no field "\x1b`, wire.ErrUnknownFormat},
		{withField("name", strings.Repeat("a", maxExpansion)), "past the end", wire.ErrDamaged},
	} {
		if _, err := decode[sample]([]byte(c.records)); !errors.Is(err, c.kind) || !strings.Contains(err.Error(), c.says) {
			t.Errorf("%.60q gives %v, want %q", c.records, err, c.says)
		}
	}
}

func textIn(rows []sample) (size int) {
	for _, row := range rows {
		for _, group := range row.Own.Groups {
			for _, text := range group {
				size += len(text)
			}
		}
	}
	return size
}

func TestSmallStreamCannotStandForALargeOne(t *testing.T) {
	groups := slices.Repeat([][]string{slices.Repeat([]string{strings.Repeat("a", 100)}, 100)}, 100)
	records := encode(slices.Repeat([]sample{{&part{Groups: groups}}}, 100)...)
	if got := textIn(must(decode[sample](records))); got != 1e8 || got > maxExpansion*len(records) || got < maxExpansion*len(records)*9/10 {
		t.Errorf("%d bytes stand for %d", len(records), got)
	}
	// The same without padding: each item lists the one before it a hundred times.
	unpadded := appendRecord([]byte("\x0eown\x1agroups"), itemRecord, strings.Repeat("a", 100))
	unpadded = appendRecord(unpadded, itemRecord, "\x64"+strings.Repeat("\x01", 100))
	unpadded = appendRecord(unpadded, itemRecord, "\x64"+strings.Repeat("\x02", 100))
	if _, err := decode[sample](append(unpadded, "\x0c\x01\x02\x03"...)); !errors.Is(err, wire.ErrDamaged) || !strings.Contains(err.Error(), "padding") {
		t.Errorf("got %v", err)
	}
}

func TestTypesThatCannotBeStoredAreRefused(t *testing.T) {
	type nested struct {
		Next *nested `json:"next"`
	}
	type float struct {
		Ratio float64 `json:"ratio"`
	}
	type unnamed struct{ Count int }
	_, nestedErr := NewDecoder[nested]()
	_, floatErr := NewEncoder[float]()
	_, unnamedErr := NewSharer[unnamed]()
	for says, err := range map[string]error{"contains itself": nestedErr, "float64": floatErr, "json tag": unnamedErr} {
		if err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("got %v, want %q", err, says)
		}
	}
}

func TestItemTableNumbersAsAMapWould(t *testing.T) {
	// So many strings that some have the same half of a hash.
	random, table, want := rand.New(rand.NewPCG(1, 0)), newItemTable(), map[string]uint64{}
	for range 400_000 {
		content := fmt.Sprint(random.IntN(1 << 20))
		_, known := want[content]
		if !known {
			want[content] = uint64(len(want) + 1)
		}
		if item, added := table.add(content, table.hash(content)); item != want[content] || added == known {
			t.Fatalf("%q is item %d, want %d; added: %t", content, item, want[content], added)
		}
	}
}

func FuzzDecode(f *testing.F) {
	for seed := range uint64(8) {
		f.Add(encode(randomRows(seed, 1)...))
	}
	f.Fuzz(func(t *testing.T, records []byte) {
		rows, err := decode[state.Row](records)
		if errors.Is(err, wire.ErrDamaged) || errors.Is(err, wire.ErrUnknownFormat) {
			return
		} else if err != nil {
			t.Fatalf("an error of no known kind: %v", err)
		}
		canonical := encode(rows...)
		if rows, err = decode[state.Row](canonical); err != nil || !bytes.Equal(encode(rows...), canonical) {
			t.Fatalf("%q doesn't round-trip: %v", canonical, err)
		}
	})
}
