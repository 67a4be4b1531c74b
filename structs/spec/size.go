package spec

import (
	"math/big"
	"regexp"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/volclaim/volclaim/structs/spec/internal/syntax"
)

var sizePattern = regexp.MustCompile(`^\+?((?:\d{1,40}\.?\d{0,40}|\.\d{1,40})(?:[eE][-+]?\d{1,2})?)[ \x{A0}]*([a-zA-Z]*)$`)

// readSize reads a number of bytes, rounded up. It computes in fractions, since a
// float64 can't hold every size exactly. unit returns nil for a suffix that it
// doesn't know. Null and "" give 0.
func readSize(v syntax.Value, examples string, unit func(suffix string) *big.Rat) int64 {
	text := strings.TrimSpace(v.Text())
	if text == "" {
		return 0
	}
	var size, factor *big.Rat
	if match := sizePattern.FindStringSubmatch(text); match != nil {
		size, _ = new(big.Rat).SetString(match[1])
		factor = unit(match[2])
	}
	if size == nil || factor == nil {
		v.Failf("%s %s is not a size; write one like %s", v.Name(), syntax.Quote(text), examples)
		return 0
	}
	size.Mul(size, factor)
	bytes, rest := new(big.Int).QuoRem(size.Num(), size.Denom(), new(big.Int))
	if bytes.Add(bytes, big.NewInt(int64(rest.Sign()))); !bytes.IsInt64() {
		v.Failf("%s %s is too large", v.Name(), syntax.Quote(text))
		return 0
	}
	return bytes.Int64()
}

// readCapacity reads a size as Nomad does, where case makes no difference. It
// leaves only the unit to humanize, which would read "1,5GB" as 15 GB.
func readCapacity(v syntax.Value) int64 {
	return readSize(v, `"10GiB" or "1.5GB"`, func(suffix string) *big.Rat {
		factor, err := humanize.ParseBytes("1" + suffix)
		if err != nil {
			return nil
		}
		return new(big.Rat).SetUint64(factor)
	})
}

// readQuantity reads a size as Kubernetes does, where m is milli and M is mega.
func readQuantity(v syntax.Value) int64 {
	return readSize(v, "10Gi, 1.5Gi or 500M", func(suffix string) *big.Rat {
		switch suffix {
		case "m":
			v.Warnf("%s %s is in thousandths of a byte; M or Mi would be megabytes", v.Name(), syntax.Quote(v.Text()))
			return big.NewRat(1, 1000)
		case "", "k", "M", "G", "T", "P", "E", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei":
			factor, _ := humanize.ParseBytes("1" + suffix)
			return new(big.Rat).SetUint64(factor)
		}
		return nil
	})
}
