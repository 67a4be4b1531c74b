package structs

import "strconv"

// Limit is a maximum count. The zero value is unlimited.
type Limit struct {
	Bounded bool `json:"bounded,omitempty"`
	// Max counts only if Bounded.
	Max int `json:"max,omitempty"`
}

// AtMost returns the limit n.
func AtMost(n int) Limit { return Limit{Bounded: true, Max: n} }

// Allows reports whether n is within the limit.
func (l Limit) Allows(n int) bool { return !l.Bounded || n <= l.Max }

func (l Limit) String() string {
	if !l.Bounded {
		return "unlimited"
	}
	return strconv.Itoa(l.Max)
}

func (l Limit) stricterThan(other Limit) bool {
	return l.Bounded && (!other.Bounded || l.Max < other.Max)
}

func (l Limit) stricterOf(other Limit) Limit {
	if other.stricterThan(l) {
		return other
	}
	return l
}

func (l Limit) minus(used int) Limit {
	if !l.Bounded {
		return Limit{}
	}
	return AtMost(max(0, l.Max-used))
}
