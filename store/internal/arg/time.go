package arg

import (
	"math"

	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store/internal/core"
)

// Unit says how a number stands for a deadline. The zero Unit is none.
type Unit uint8

// The units, named as SET names them.
const (
	EX Unit = iota + 1
	PX
	EXAT
	PXAT
)

// UnitOf returns the Unit that a word names, or 0.
func UnitOf(word []byte) Unit {
	for i, name := range [...]string{"ex", "px", "exat", "pxat"} {
		if core.Is(word, name) {
			return Unit(i + 1)
		}
	}
	return 0
}

// Deadline converts n to Unix milliseconds, unless that overflows.
func (u Unit) Deadline(n, now int64) (deadline int64, ok bool) {
	if u == EX || u == EXAT {
		if n > math.MaxInt64/1000 || n < math.MinInt64/1000 {
			return 0, false
		}
		n *= 1000
	}
	if u == EXAT || u == PXAT {
		return n, true
	}
	return n + now, n <= math.MaxInt64-now
}

// Positive reads the time of SET or a command like it, which has the given name.
func (u Unit) Positive(arg []byte, now int64, name string) (deadline int64, err error) {
	n, err := core.Int(arg)
	if err != nil {
		return 0, err
	}
	deadline, ok := u.Deadline(n, now)
	if !ok || n <= 0 {
		return 0, InvalidExpire(name)
	}
	return deadline, nil
}

// InvalidExpire refuses the time given to the command with this name.
func InvalidExpire(name string) error {
	return protocol.Error("ERR invalid expire time in '" + name + "' command")
}

// Condition is a set of the options with which EXPIRE and its kin may decline.
type Condition uint8

// The conditions.
const (
	NX Condition = 1 << iota
	XX
	GT
	LT
)

// ConditionOf returns the Condition that a word names, or 0.
func ConditionOf(word []byte) Condition {
	for i, name := range [...]string{"nx", "xx", "gt", "lt"} {
		if core.Is(word, name) {
			return 1 << i
		}
	}
	return 0
}

// Allows reports whether a deadline may replace the current one, which is 0 for none.
func (c Condition) Allows(current, deadline int64) bool {
	if current == 0 {
		return c&(XX|GT) == 0
	}
	return c&NX == 0 && (c&GT == 0 || deadline > current) && (c&LT == 0 || deadline < current)
}

// Show is the reverse of Deadline. Seconds are rounded down after adding roundUp milliseconds.
func (u Unit) Show(deadline, now, roundUp int64) int64 {
	if u == EX || u == PX {
		deadline = max(deadline-now, 0)
	}
	if u == EX || u == EXAT {
		return deadline/1000 + (deadline%1000+roundUp)/1000
	}
	return deadline
}
