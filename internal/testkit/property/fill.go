package property

import (
	"math/rand/v2"
	"reflect"
	"strings"

	"github.com/volclaim/volclaim/structs"
)

// Fill gives the zero value at target random content, for tests of an encoding. Each field is set
// with the given chance, and at 1 nothing is left empty. Strings often repeat, and numbers are of any width.
func Fill(random *rand.Rand, target any, chance float64) {
	filler{random, chance}.fill(reflect.ValueOf(target).Elem())
}

type filler struct {
	*rand.Rand
	chance float64
}

func (f filler) fill(v reflect.Value) {
	if f.Float64() >= f.chance {
		return
	}
	switch t := v.Type(); {
	case t == reflect.TypeFor[structs.Secret]():
		v.Set(reflect.ValueOf(structs.NewSecret(f.text())))
	case t.Kind() == reflect.Struct:
		for _, field := range v.Fields() {
			f.fill(field)
		}
	case t.Kind() == reflect.Pointer:
		v.Set(reflect.New(t.Elem()))
		f.fill(v.Elem())
	case t.Kind() == reflect.Slice:
		n := f.length()
		v.Set(reflect.MakeSlice(t, n, n))
		for i := range n {
			f.fill(v.Index(i))
		}
	case t.Kind() == reflect.Map:
		v.Set(reflect.MakeMap(t))
		for range f.length() {
			key, value := reflect.New(t.Key()).Elem(), reflect.New(t.Elem()).Elem()
			f.fill(key)
			f.fill(value)
			v.SetMapIndex(key, value)
		}
	case t.Kind() == reflect.String:
		v.SetString(f.text())
	case t.Kind() == reflect.Bool:
		v.SetBool(true)
	case v.CanInt():
		v.SetInt(int64(f.Uint64())>>f.IntN(64) | 1)
	default:
		v.SetUint(f.Uint64()>>f.IntN(64) | 1)
	}
}

func (f filler) length() int {
	if f.chance == 1 {
		return 1
	}
	return f.IntN(3)
}

func (f filler) text() string {
	lengths := []int{1, 1, 1, 1, 2, 2, 3, 5, 8, 31, 32, 255, 256}
	return strings.Repeat(string([]byte{"abc\x00\x01\xff"[f.IntN(6)]}), lengths[f.IntN(len(lengths))])
}
