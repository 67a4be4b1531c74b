package syntax

import (
	"crypto/md5"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"net/url"
	"path"
	"regexp"
	"strconv"
	"strings"

	"github.com/hashicorp/hcl/v2/ext/tryfunc"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"
	"github.com/zclconf/go-cty/cty/function/stdlib"
)

// newFunctions returns the functions of job files that depend on nothing but
// their arguments.
func (e *evaluator) newFunctions() map[string]function.Function {
	functions := map[string]function.Function{
		"abs": stdlib.AbsoluteFunc, "ceil": stdlib.CeilFunc, "floor": stdlib.FloorFunc, "log": stdlib.LogFunc,
		"max": stdlib.MaxFunc, "min": stdlib.MinFunc, "pow": stdlib.PowFunc, "signum": stdlib.SignumFunc,

		"chomp": stdlib.ChompFunc, "lower": stdlib.LowerFunc, "upper": stdlib.UpperFunc, "title": stdlib.TitleFunc,
		"strlen": stdlib.StrlenFunc, "strrev": stdlib.ReverseFunc, "substr": stdlib.SubstrFunc,
		"trim": stdlib.TrimFunc, "trimprefix": stdlib.TrimPrefixFunc, "trimsuffix": stdlib.TrimSuffixFunc,
		"trimspace": stdlib.TrimSpaceFunc, "jsonencode": stdlib.JSONEncodeFunc,

		"chunklist": stdlib.ChunklistFunc, "coalesce": stdlib.CoalesceFunc, "coalescelist": stdlib.CoalesceListFunc,
		"compact": stdlib.CompactFunc, "concat": stdlib.ConcatFunc, "contains": stdlib.ContainsFunc,
		"distinct": stdlib.DistinctFunc, "element": stdlib.ElementFunc, "flatten": stdlib.FlattenFunc,
		"keys": stdlib.KeysFunc, "lookup": stdlib.LookupFunc, "merge": stdlib.MergeFunc, "range": stdlib.RangeFunc,
		"reverse": stdlib.ReverseListFunc, "slice": stdlib.SliceFunc, "sort": stdlib.SortFunc, "values": stdlib.ValuesFunc,
		"setintersection": stdlib.SetIntersectionFunc, "setsubtract": stdlib.SetSubtractFunc, "setunion": stdlib.SetUnionFunc,
		"zipmap": stdlib.ZipmapFunc,

		"tobool": stdlib.MakeToFunc(cty.Bool), "tostring": stdlib.MakeToFunc(cty.String),
		"tolist": stdlib.MakeToFunc(cty.List(cty.DynamicPseudoType)), "tomap": stdlib.MakeToFunc(cty.Map(cty.DynamicPseudoType)),
		"toset": stdlib.MakeToFunc(cty.Set(cty.DynamicPseudoType)),

		"length": newFunction(length, cty.DynamicPseudoType), "base64decode": newFunction(base64Decode, cty.String),
		"startswith": predicate(strings.HasPrefix), "endswith": predicate(strings.HasSuffix),
		"strcontains": predicate(strings.Contains), "basename": textFunction(path.Base), "dirname": textFunction(path.Dir),
		"urlencode":    textFunction(url.QueryEscape),
		"base64encode": textFunction(func(s string) string { return base64.StdEncoding.EncodeToString([]byte(s)) }),
		"md5":          textFunction(func(s string) string { return fmt.Sprintf("%x", md5.Sum([]byte(s))) }),
		"sha1":         textFunction(func(s string) string { return fmt.Sprintf("%x", sha1.Sum([]byte(s))) }),
		"sha256":       textFunction(func(s string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(s))) }),
	}
	for name, f := range functions {
		functions[name] = e.budgeted(f, nil)
	}
	// These can make far more than they are given, so they pay before they run.
	for name, f := range map[string]function.Function{
		"replace": stdlib.ReplaceFunc, "regex_replace": stdlib.RegexReplaceFunc, "regex": stdlib.RegexFunc,
		"regexall": stdlib.RegexAllFunc, "split": stdlib.SplitFunc, "join": stdlib.JoinFunc, "setproduct": stdlib.SetProductFunc,
	} {
		functions[name] = e.budgeted(f, productCost)
	}
	functions["format"], functions["formatlist"] = e.budgeted(stdlib.FormatFunc, formatCost), e.budgeted(stdlib.FormatListFunc, formatCost)
	functions["tonumber"], functions["parseint"] = e.budgeted(stdlib.MakeToFunc(cty.Number), numeralCost), e.budgeted(stdlib.ParseIntFunc, numeralCost)
	functions["jsondecode"] = e.budgeted(stdlib.JSONDecodeFunc, jsonCost)
	functions["try"], functions["can"] = tryfunc.TryFunc, tryfunc.CanFunc
	return functions
}

// budgeted wraps f so that it pays before it runs: for its arguments, and for what
// cost, if not nil, estimates of its result.
func (e *evaluator) budgeted(f function.Function, cost func([]cty.Value) float64) function.Function {
	return function.New(&function.Spec{
		Params: f.Params(), VarParam: f.VarParam(), Type: function.StaticReturnType(cty.DynamicPseudoType),
		Impl: func(args []cty.Value, _ cty.Type) (cty.Value, error) {
			if cost != nil {
				e.charge(int(min(cost(args), evalBudget+1)))
			}
			if !e.chargeValue(cty.TupleVal(args), false) {
				return cty.NilVal, errors.New(overBudget)
			}
			return f.Call(args)
		},
	})
}

func textOf(value cty.Value) string {
	if value.Type() != cty.String || !value.IsKnown() || value.IsNull() {
		return ""
	}
	return value.AsString()
}

func elementCount(value cty.Value) float64 {
	if value.IsKnown() && !value.IsNull() && value.CanIterateElements() {
		return float64(value.LengthInt())
	}
	return 0
}

// productCost bounds a function that may combine every part of one argument
// with every part of the others.
func productCost(args []cty.Value) float64 {
	cost, texts := 1.0, false
	for _, arg := range args {
		cost *= max(1, elementCount(arg), float64(len(textOf(arg))))
		texts = texts || arg.Type() == cty.String
	}
	if texts {
		return cost / bytesPerUnit
	}
	return cost * float64(len(args))
}

var (
	formatVerb  = regexp.MustCompile(`%[^a-zA-Z%]*`)
	numericVerb = regexp.MustCompile(`%[^a-zA-Z%]*[bdoxXeEfgG]`)
)

// formatCost allows for each verb its widths, and the longest of the arguments.
func formatCost(args []cty.Value) float64 {
	rows, longest, numeric := 1.0, 0.0, numericVerb.MatchString(textOf(args[0]))
	for _, arg := range args[1:] {
		rows = max(rows, elementCount(arg))
		size := 0.0
		_ = cty.Walk(arg, func(_ cty.Path, part cty.Value) (bool, error) {
			size += float64(1 + len(textOf(part)))
			if numeric && isHugeNumeral(part) {
				size += evalBudget * bytesPerUnit
			}
			return true, nil
		})
		longest = max(longest, size)
	}
	row, verbs := float64(len(textOf(args[0]))), formatVerb.FindAllString(textOf(args[0]), -1)
	for _, verb := range verbs {
		for _, digits := range strings.FieldsFunc(verb, func(r rune) bool { return r < '0' || r > '9' }) {
			width, _ := strconv.ParseFloat(digits, 64)
			row += width
		}
	}
	return rows * (row + float64(len(verbs))*longest) / bytesPerUnit
}

// numeralCost refuses a string that would take too long to convert to a number.
func numeralCost(args []cty.Value) float64 {
	if isHugeNumeral(args[0]) || len(textOf(args[0])) > maxNumberBytes {
		return evalBudget + 1
	}
	return 0
}

// jsonCost allows for a decoder that reads the text again at each level.
func jsonCost(args []cty.Value) float64 {
	text := textOf(args[0])
	if _, problem := standardJSON([]byte(text)); problem != nil {
		return evalBudget + 1
	}
	return float64(len(text))
}

// newFunction makes a function of parameters that have the given types.
func newFunction(impl func(args []cty.Value) (cty.Value, error), types ...cty.Type) function.Function {
	spec := function.Spec{
		Type: function.StaticReturnType(cty.DynamicPseudoType),
		Impl: func(args []cty.Value, _ cty.Type) (cty.Value, error) { return impl(args) },
	}
	for _, t := range types {
		spec.Params = append(spec.Params, function.Parameter{Type: t})
	}
	return function.New(&spec)
}

// length takes strings and objects as well, which cty's own doesn't.
func length(args []cty.Value) (cty.Value, error) {
	if args[0].CanIterateElements() {
		return cty.NumberIntVal(int64(args[0].LengthInt())), nil
	}
	return stdlib.Strlen(args[0])
}

func base64Decode(args []cty.Value) (cty.Value, error) {
	text, err := base64.StdEncoding.DecodeString(args[0].AsString())
	return cty.StringVal(string(text)), err
}

func textFunction(f func(string) string) function.Function {
	return newFunction(func(args []cty.Value) (cty.Value, error) { return cty.StringVal(f(args[0].AsString())), nil }, cty.String)
}

func predicate(f func(a, b string) bool) function.Function {
	return newFunction(func(args []cty.Value) (cty.Value, error) {
		return cty.BoolVal(f(args[0].AsString(), args[1].AsString())), nil
	}, cty.String, cty.String)
}
