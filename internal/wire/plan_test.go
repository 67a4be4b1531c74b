package wire

import (
	"bytes"
	"errors"
	"maps"
	"math"
	"math/rand/v2"
	"net/netip"
	"reflect"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/volclaim/volclaim/internal/testkit/property"
	"github.com/volclaim/volclaim/state"
	"github.com/volclaim/volclaim/structs"
)

// randomValues returns pointers to a row, a header and each command, with random content.
func randomValues(random *rand.Rand) (values []any) {
	types := []reflect.Type{reflect.TypeFor[state.Row](), reflect.TypeFor[proposalHead]()}
	for _, name := range slices.Sorted(maps.Keys(commandTypes)) {
		types = append(types, commandTypes[name])
	}
	for _, t := range types {
		values = append(values, reflect.New(t).Interface())
		property.Fill(random, values[len(values)-1], 0.3+0.7*random.Float64())
	}
	return values
}

func zeroLike(pointer any) any { return reflect.New(reflect.TypeOf(pointer).Elem()).Interface() }

// requireLibrarysValue reports whether the plans have read data at all.
func requireLibrarysValue(t *testing.T, data []byte, like any) bool {
	t.Helper()
	got, want := zeroLike(like), zeroLike(like)
	if !decodeByPlan(data, got) {
		if !reflect.DeepEqual(got, want) {
			t.Fatalf("%T keeps a part of %.200q", got, data)
		}
		return false
	}
	if err := strict.decodeByLibrary(data, want); err != nil || !reflect.DeepEqual(got, want) {
		t.Fatalf("%T from %.200q: the library gives %v (-library +plan):\n%.2000s", got, data, err, cmp.Diff(want, got))
	}
	return true
}

func requireLibrarysBytes(t *testing.T, value any) []byte {
	t.Helper()
	want, err := strict.appendByLibrary(nil, value)
	if err != nil {
		t.Fatal(err)
	}
	// The one difference is a namespace that is spelled out though empty.
	const emptyNamespace = "\xa9namespace\xa0"
	got := mustMarshal(t, value)
	added := bytes.Count(got, []byte(emptyNamespace)) - bytes.Count(want, []byte(emptyNamespace))
	if added == 0 && !bytes.Equal(got, want) || len(got) != len(want)+added*len(emptyNamespace) {
		t.Fatalf("%T gives %.300q, and the library %.300q", value, got, want)
	}
	return want
}

func TestPlansWriteAndReadAsTheLibraryDoes(t *testing.T) {
	random, values, read := rand.New(rand.NewPCG(1, 0)), 0, 0
	for range 40 {
		for _, value := range randomValues(random) {
			data := requireLibrarysBytes(t, value)
			if values++; requireLibrarysValue(t, data, value) {
				read++
			}
			for range 10 {
				changed := bytes.Clone(data)
				changed[random.IntN(len(changed))] = byte(random.Uint32())
				if _, err := scan(changed); err == nil {
					requireLibrarysValue(t, changed, value)
				}
			}
		}
	}
	if read < values*9/10 {
		t.Errorf("the plans read only %d of %d values", read, values)
	}
}

func TestPlansKnowEachWidthOfNumberAndLength(t *testing.T) {
	var value struct {
		Signed   []int64
		Unsigned []uint64
		Texts    []string
		Secrets  []structs.Secret
		Lists    [][]bool
		Maps     []map[string]bool
	}
	for shift := range 64 {
		value.Signed = append(value.Signed, -1<<shift, -1<<shift-1, 1<<shift, 1<<shift-1)
		value.Unsigned = append(value.Unsigned, 1<<shift, math.MaxUint64>>shift)
	}
	for _, n := range []int{0, 15, 16, 31, 32, 255, 256, 257, 1<<16 - 1, 1 << 16} {
		m := map[string]bool{}
		for i := range n {
			m[strconv.Itoa(i)] = true
		}
		value.Texts, value.Secrets = append(value.Texts, strings.Repeat("a", n)), append(value.Secrets, structs.NewSecret(strings.Repeat("a", n)))
		value.Lists, value.Maps = append(value.Lists, slices.Repeat([]bool{true}, n)), append(value.Maps, m)
	}
	if !requireLibrarysValue(t, requireLibrarysBytes(t, &value), &value) {
		t.Error("the plans don't read it")
	}
}

func TestPlansLeaveOtherTypesToTheLibrary(t *testing.T) {
	type embedding struct{ structs.VolumeKey }
	type other struct {
		Time     time.Time   `json:"time,omitempty"`
		Address  netip.Addr  `json:"address,omitempty"`
		Bytes    []byte      `json:"bytes,omitempty"`
		Array    [2]int      `json:"array,omitempty"`
		Float    float64     `json:"float,omitempty"`
		Any      any         `json:"any,omitempty"`
		Numbered map[int]int `json:"numbered,omitempty"`
		Embedded embedding   `json:"embedded,omitempty"`
		Next     *other      `json:"next,omitempty"`
		Skipped  int         `json:"-"`
		hidden   int
	}
	full := other{
		time.Unix(1, 2), netip.IPv6Loopback(), []byte{1}, [2]int{1, 2}, 1.5, "a", map[int]int{2: 1, 10: 1},
		embedding{structs.VolumeKey{ID: "a"}}, &other{Time: time.Time{}.Local()}, 1, 2,
	}
	for _, value := range []any{nil, (*other)(nil), other{}, full, &full, &other{Time: time.Time{}.Local()}, []byte{}, []any{1, nil}} {
		requireLibrarysBytes(t, value)
	}
	if requireLibrarysValue(t, mustMarshal(t, full), &full) || requireLibrarysValue(t, mustMarshal(t, map[string]int{"hidden": full.hidden}), &full) {
		t.Error("the plans claim to read it")
	}
}

func TestSecretReferenceKeepsItsEmptyNamespace(t *testing.T) {
	want := structs.Secrets{Refs: map[structs.SecretUse]structs.SecretRef{
		structs.SecretForAttach: {Namespace: "storage", Name: "admin"}, structs.SecretForStage: {Name: "own"},
	}}
	var got, gotByOlderBuild structs.Secrets
	data := mustMarshal(t, want)
	if err := errors.Join(UnmarshalStrict(data, &got), strict.decodeByLibrary(data, &gotByOlderBuild)); err != nil ||
		!reflect.DeepEqual(got, want) || !reflect.DeepEqual(gotByOlderBuild, want) {
		t.Errorf("got %v, and an older build %v: %v", got, gotByOlderBuild, err)
	}
}

func TestLongListOfTheWrongTypeAllocatesLittle(t *testing.T) {
	data := append([]byte("\xdd\x00\x10\x00\x00"), make([]byte, 1<<20)...)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	err := UnmarshalStrict(data, new([]structs.VolumeSpec))
	runtime.ReadMemStats(&after)
	if allocated := after.TotalAlloc - before.TotalAlloc; err == nil || allocated > 16<<20 {
		t.Errorf("got %v after allocating %d bytes", err, allocated)
	}
}

func FuzzPlansReadAsTheLibraryDoes(f *testing.F) {
	for seed := range uint64(8) {
		var row state.Row
		property.Fill(rand.New(rand.NewPCG(seed, 0)), &row, 0.4)
		f.Add(mustMarshal(f, row))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if _, err := scan(data); err == nil {
			requireLibrarysValue(t, data, new(state.Row))
		}
	})
}
