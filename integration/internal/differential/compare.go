package differential

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/shoal-cache/shoal/integration/internal/harness"
)

type reply = harness.Reply

// exchange is one command with both replies.
type exchange struct {
	args         []string
	redis, shoal reply
	before       *exchange // the command before, if any
}

// comparer reports whether two replies agree. It is not asked if one is an error.
type comparer func(exchange) bool

func (x exchange) agrees() bool {
	if same := comparers[nameOf(x.args)]; same != nil && !isError(x.redis) && !isError(x.shoal) {
		return same(x)
	}
	return exact(x)
}

func isError(r reply) bool { return r.Kind == '-' }

func exact(x exchange) bool { return equal(x.redis, x.shoal) }

// sameKind compares all but the text and the elements.
func sameKind(a, b reply) bool {
	return a.Kind == b.Kind && a.Null == b.Null && len(a.Elems) == len(b.Elems)
}

func equal(a, b reply) bool {
	return sameKind(a, b) && a.Str == b.Str && slices.EqualFunc(a.Elems, b.Elems, equal)
}

// shape is for replies whose content is each server's own affair.
func shape(x exchange) bool { return x.redis.Kind == x.shoal.Kind && x.redis.Null == x.shoal.Null }

// groups returns the elements of a reply, n at a time, in sorted order.
func groups(r reply, n int) (texts []string) {
	for group := range slices.Chunk(r.Elems, n) {
		texts = append(texts, render(reply{Kind: '*', Elems: group}))
	}
	slices.Sort(texts)
	return texts
}

// unordered is for elements that come n at a time, in any order.
func unordered(n int) comparer {
	return func(x exchange) bool {
		if len(x.redis.Elems) == 0 {
			return exact(x)
		}
		return sameKind(x.redis, x.shoal) && slices.Equal(groups(x.redis, n), groups(x.shoal, n))
	}
}

// has reports whether one of the arguments after the key is word.
func (x exchange) has(word string) bool {
	return slices.ContainsFunc(x.args[min(2, len(x.args)):], func(arg string) bool { return strings.EqualFold(arg, word) })
}

// scanned is for SCAN and its kin, whose elements come n at a time. Cursors are each
// server's own, so only whole scans can be compared: give them a large COUNT.
func scanned(cursorAt, n int) comparer {
	return func(x exchange) bool {
		if !sameKind(x.redis, x.shoal) {
			return false
		}
		whole := x.args[cursorAt] == "0" && x.redis.Elems[0].Str == "0" && x.shoal.Elems[0].Str == "0"
		x.redis, x.shoal = x.redis.Elems[1], x.shoal.Elems[1]
		if x.has("novalues") {
			return !whole || unordered(1)(x)
		}
		return !whole || unordered(n)(x)
	}
}

// leaves returns the strings and numbers in a reply.
func leaves(r reply) (texts []string) {
	if r.Elems == nil && !r.Null {
		return []string{r.Str}
	}
	for _, e := range r.Elems {
		texts = append(texts, leaves(e)...)
	}
	return texts
}

// sampled is for "COMMAND key [count [WITHVALUES|WITHSCORES]]", which picks by chance.
// The command before must list all there is to pick, with width strings for each.
func sampled(width int) comparer {
	return func(x exchange) bool {
		n := 1
		if len(x.args) > 3 {
			n = width
		}
		left := map[string]bool{}
		for item := range slices.Chunk(leaves(x.before.redis), width) {
			left[fmt.Sprintf("%q", item[:min(n, len(item))])] = true
		}
		repeats := len(x.args) > 2 && strings.HasPrefix(x.args[2], "-")
		for item := range slices.Chunk(leaves(x.shoal), n) {
			text := fmt.Sprintf("%q", item)
			if !left[text] && x.before.args[1] == x.args[1] {
				return false
			}
			left[text] = repeats
		}
		return sameKind(x.redis, x.shoal) && (len(x.redis.Elems) == 0 || sameKind(x.redis.Elems[0], x.shoal.Elems[0]))
	}
}

// slack is how far apart the two servers may run a command, in seconds.
const slack = int64(harness.WaitLimit) / 1e9

func closeInTime(a, b reply, perSecond int64) bool {
	return equal(a, b) || a.Kind == ':' && b.Kind == ':' && a.Int >= 0 && b.Int >= 0 && max(a.Int-b.Int, b.Int-a.Int) <= slack*perSecond
}

// timed is for integers, alone or in an array, that follow the clock. Deadlines that
// were given as times must be exact, if the reply shows them as times.
func timed(perSecond int64, absolute bool) comparer {
	var same func(a, b reply) bool
	same = func(a, b reply) bool {
		if a.Elems != nil {
			return sameKind(a, b) && slices.EqualFunc(a.Elems, b.Elems, same)
		}
		if fixed := a.Int/perSecond - fixedDeadlines; absolute && 0 <= fixed && fixed < 10 {
			return equal(a, b)
		}
		return closeInTime(a, b, perSecond)
	}
	return func(x exchange) bool { return same(x.redis, x.shoal) }
}

func render(r reply) string {
	switch {
	case r.Null:
		return string(r.Kind) + "null"
	case r.Elems == nil:
		return string(r.Kind) + strconv.Quote(r.Str)
	}
	parts := make([]string, len(r.Elems))
	for i, e := range r.Elems {
		parts[i] = render(e)
	}
	return string(r.Kind) + "[" + strings.Join(parts, " ") + "]"
}
