package differential

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"

	"github.com/shoal-cache/shoal/integration/internal/harness"
)

// words are the kinds of values that a pattern can name.
type words map[string]func(*generator) string

// generator makes the commands of one episode.
type generator struct {
	*rand.Rand
	suite *suite
	rules []*rule // each as many times as its weight
	last  map[string]string
	count int64 // for words that must rise, or never repeat
}

func newGenerator(s *suite, seed uint64, episode int) *generator {
	g := &generator{Rand: rand.New(rand.NewPCG(seed, uint64(episode))), suite: s, last: map[string]string{}}
	for _, r := range slices.Concat(s.rules, intruders) {
		// Weights vary, so that some episodes only grow their data and others wear it down.
		for range r.weight * (1 + g.IntN(2)*g.IntN(4)) {
			g.rules = append(g.rules, &r)
		}
	}
	return g
}

func (g *generator) word(name string) string {
	draw := g.suite.words[name]
	if draw == nil {
		draw = commonWords[name]
	}
	if draw == nil {
		panic("differential: no word <" + name + "> in suite " + g.suite.name)
	}
	g.last[name] = draw(g)
	return g.last[name]
}

func (g *generator) pick(options ...string) string { return options[g.IntN(len(options))] }

func (g *generator) oneIn(n int) bool { return g.IntN(n) == 0 }

// between returns a number from least to most.
func (g *generator) between(least, most int64) string {
	return strconv.FormatInt(least+g.Int64N(most-least+1), 10)
}

func (g *generator) bytes(n int) string {
	b := make([]byte, n)
	for i := range b {
		b[i] = byte(g.Uint32())
	}
	return string(b)
}

func (g *generator) expand(pattern node) (commands [][]string) {
	for args := pattern(g, nil); ; {
		end := slices.Index(args, nextCommand)
		if end < 0 {
			return append(commands, args)
		}
		commands, args = append(commands, args[:end:end]), args[end+1:]
	}
}

// step returns the commands of one rule.
func (g *generator) step() [][]string {
	const damageOneIn = 12
	r := g.rules[g.IntN(len(g.rules))]
	commands := g.expand(r.parsed)
	if last := &commands[len(commands)-1]; !r.intact && g.oneIn(damageOneIn) {
		*last = g.damage(*last)
	}
	return commands
}

// junk holds no number that could be a short deadline, or a long wait.
var junk = []string{"", "junk", "-1", "0.001", "1 ", "nan", "9223372036854775807", "-9223372036854775808", "9223372036854775808"}

func (g *generator) damage(args []string) []string {
	switch at := g.IntN(len(args)); {
	case g.oneIn(4):
		return args[:at+1]
	case at == 0:
		return append(args, g.pick(junk...))
	case g.oneIn(4) && strings.Trim(args[at], "ABCDEFGHIJKLMNOPQRSTUVWXYZ") == "":
		args[at] = strings.ToLower(args[at])
	default:
		args[at] = g.pick(junk...)
	}
	return args
}

// tag puts a key in the slot of the empty key, so that all can meet in one command.
var tag = harness.TagIn(0)

// oneOf is a word with these values.
func oneOf(values ...string) func(*generator) string {
	return func(g *generator) string { return g.pick(values...) }
}

var (
	limits = []string{
		"9223372036854775807", "9223372036854775806", "-9223372036854775808", "-9223372036854775807",
		"4611686018427387904", "4294967296", "2147483648", "-2147483649",
	}
	oddFloats = []string{
		"inf", "+inf", "-inf", "0", "-0", "0.1", "0.2", "1e3", "1.5e-7", "1e17", "1e21", ".5", "5.", "+3", "0x10",
		"3.0000000000000004", "9007199254740993", "1.7976931348623157e308", "5e-324", "1e400",
	}
)

// fixedDeadlines starts, in seconds, the deadlines that are given as times. All
// that are given as durations come before it.
const fixedDeadlines = 20_000_000_000

// duration returns seconds that are far from all others of the episode, so that
// GT and LT do not depend on the clock.
func (g *generator) duration() int64 {
	g.count++
	return (1 + g.count*7919%(1<<20)) * 1000
}

func (g *generator) deadline(usual int64) string {
	if g.oneIn(16) {
		return g.pick("0", "-1", "-9223372036854775808", "9223372036854775807", "9223372036854775")
	}
	return strconv.FormatInt(usual, 10)
}

var commonWords = words{
	"key": func(g *generator) string {
		switch g.IntN(40) {
		case 0:
			return ""
		case 1:
			return tag + "\x00\r\n\xff"
		}
		return tag + g.pick("a", "b", "c", "d", "e")
	},
	// far lies in another slot.
	"far": oneOf("far"),
	// member is mostly one of a few, so that commands meet each other's.
	"member": func(g *generator) string {
		switch g.IntN(40) {
		case 0:
			return g.pick("", "\x00\xff\r\n", strings.Repeat("long", 40))
		case 1, 2, 3, 4:
			return many(g)
		case 5, 6, 7, 8, 9, 10:
			return g.between(-2, 5)
		}
		return "m" + g.between(0, 7)
	},
	"many": many,
	"value": func(g *generator) string {
		switch g.IntN(16) {
		case 0:
			return g.bytes(g.IntN(20))
		case 1:
			return g.bytes(g.IntN(1 << g.IntN(13)))
		case 2, 3, 4, 5:
			return integer(g)
		case 6, 7:
			return float(g)
		}
		return g.pick("", "v", "value", "other value")
	},
	"int": integer,
	// index is a place in a collection, or a count that may be negative.
	"index": func(g *generator) string {
		switch g.IntN(20) {
		case 0:
			return g.pick(limits...)
		case 1, 2:
			return g.between(-maxBulk, maxBulk)
		}
		return g.between(-8, 8)
	},
	"count": func(g *generator) string {
		if g.oneIn(10) {
			return g.between(-1, maxBulk)
		}
		return g.between(0, 5)
	},
	"float": float,
	"glob":  oneOf("*", "m*", "m?", "*[1-3]", "*[^a-c1]", "*a", "m\\1", "", "*[", "*\\", "*[c-a]", "?*?*?"),
	// timeout is in seconds, and short.
	"timeout":   oneOf("0.001"),
	"seconds":   func(g *generator) string { return g.deadline(g.duration()) },
	"millis":    func(g *generator) string { return g.deadline(g.duration() * 1000) },
	"unix":      func(g *generator) string { return g.deadline(g.moment() / 1000) },
	"unixmilli": func(g *generator) string { return g.deadline(g.moment()) },
}

// moment returns Unix milliseconds, long past or far ahead, that are often the same.
func (g *generator) moment() int64 {
	if g.oneIn(8) {
		return 5000
	}
	return fixedDeadlines*1000 + g.Int64N(3)*1000 + []int64{0, 0, 1, 499, 500, 999}[g.IntN(6)]
}

func integer(g *generator) string {
	if g.oneIn(8) {
		return g.pick(limits...)
	}
	return g.between(-20, 20)
}

func float(g *generator) string {
	switch g.IntN(4) {
	case 0:
		return g.pick(oddFloats...)
	case 1:
		return strconv.FormatFloat(g.NormFloat64()*100, 'g', 1+g.IntN(17), 64)
	}
	return g.between(-5, 5) + g.pick("", "", ".5")
}

func many(g *generator) string { return "m" + g.between(0, 2*maxBulk) }
