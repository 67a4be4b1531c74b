// Package level says which [structs.Level] each command and field needs. All who
// propose ask it first: a build that lacks a level can't read an entry that uses it,
// and stops there.
//
// The rules that differ between levels are listed in state/level.go.
// docs/contributing.md says how to add a field or a rule.
package level

import (
	"reflect"
	"strconv"
	"strings"

	"github.com/volclaim/volclaim/structs"
)

// The levels, named after what they brought.
const (
	// First is the level of the first release.
	First structs.Level = 1
	// Identity gave clusters and agents their IDs.
	Identity structs.Level = 2
	// Binding brought stored disks, and what real drivers expect.
	Binding structs.Level = 2
	// Health brought volumes' conditions.
	Health structs.Level = 2
	// CompactSnapshots brought format 2 of snapshots and backups.
	CompactSnapshots structs.Level = 2
	// Steps brought many steps in one entry.
	Steps structs.Level = 2
)

// Of returns the lowest level that has a command or request, and each field that it sets.
//
// A field that a level brought has a tag such as `level:"2"`. A command that a level
// brought has `level:"2,always"` on its first field, which then counts even while it is
// unset. [structs.RaiseLevel] is the way to a level, so it needs none.
func Of(value any) structs.Level { return of(reflect.ValueOf(value)) }

func of(v reflect.Value) structs.Level {
	need := First
	switch v.Kind() {
	case reflect.String:
		// This is the one new value that an older build would refuse in a field that it knows.
		if v.Type() == reflect.TypeFor[structs.SecretUse]() && v.String() == string(structs.SecretForModify) {
			return Binding
		}
	case reflect.Pointer:
		return of(v.Elem())
	case reflect.Slice:
		for i := range v.Len() {
			need = max(need, of(v.Index(i)))
		}
	case reflect.Map:
		for key, value := range v.Seq2() {
			need = max(need, of(key), of(value))
		}
	case reflect.Struct:
		for i := range v.NumField() {
			if f := v.Field(i); i == 0 || isSet(f) {
				need = max(need, tagged(v.Type().Field(i).Tag, f), of(f))
			}
		}
	}
	return need
}

// tagged returns the level that a field's own tag asks for, or zero.
func tagged(tag reflect.StructTag, f reflect.Value) structs.Level {
	number, always := strings.CutSuffix(tag.Get("level"), ",always")
	if number == "" || !always && !isSet(f) {
		return 0
	}
	n, _ := strconv.Atoi(number)
	return structs.Level(n)
}

// isSet reports whether a field is written down. An empty list or map is not.
func isSet(f reflect.Value) bool {
	if f.Kind() == reflect.Slice || f.Kind() == reflect.Map {
		return f.Len() > 0
	}
	return !f.IsZero()
}

// Beyond returns the level that a command or request needs, if that is above have, and
// otherwise zero. At the newest level it costs nothing, where [Of] visits every field.
func Beyond(value any, have structs.Level) structs.Level {
	if have < structs.NewestLevel() {
		if need := Of(value); need > max(have, First) {
			return need
		}
	}
	return 0
}

// Require returns an ErrOutdated if a state at level have can't take a command or request.
func Require(value any, have structs.Level) error {
	need := Beyond(value, have)
	if need == 0 {
		return nil
	}
	return structs.Errorf(structs.ErrOutdated, "this needs level %d, and the state is at level %d until all servers have raised it",
		need, max(have, First))
}

// Stored returns a level as it is written down. Format 1 has no field for a level,
// so the first is left out.
func Stored(l structs.Level) structs.Level {
	if l == First {
		return 0
	}
	return l
}
