// Package differential sends the same generated commands to Shoal and to Redis,
// and compares the replies.
//
// A run is a series of episodes. Each starts empty, takes its commands from one
// suite, and ends by comparing all data. Its commands follow from the seed and its
// number alone, so it can be replayed by itself.
//
// A suite is a file that calls register with rules. A rule is a pattern:
//
//	WORD        itself
//	<name>      a value from the suite's words, or else from commonWords
//	<^name>     the value that <name> last gave
//	<reply>     each server's own reply to the command before
//	<crossed>   the other server's reply to it
//	(a|b c)     one of these
//	[a|b c]     one of these, or nothing
//	{a b}       one to three times
//	{{a b}}     up to maxBulk times, which makes large collections
//	#{a b}      the number of times, and then so many; also #{{a b}}
//	a ; b       two commands
//	pause       in place of a command: lets a deadline of 1 ms pass
//
// Now and then the last command of a rule is damaged: cut short, or given a junk
// argument. A rule must lead to the same state on both servers whatever the clock
// or chance do, and must not block for long.
package differential

import (
	"fmt"
	"slices"
	"strings"
)

// suite is the commands that run together, on a few keys.
type suite struct {
	name  string
	words words
	rules []rule
	// compare replaces exact for the commands that it names, as in "object|freq", in every suite.
	compare map[string]comparer
	// show is the pattern that reads all of a <key> whose TYPE is the suite's name.
	show string
	// standalone runs it on standalone servers, which have numbered databases.
	standalone bool
	// needsCluster keeps it off those, since it counts on CROSSSLOT.
	needsCluster bool
}

type rule struct {
	pattern string
	weight  int  // how often it is chosen
	intact  bool // it is never damaged

	parsed node
}

// The weights.
const (
	rarely = 1
	seldom = 5
	usual  = 20
	often  = 80
)

var (
	suites    []*suite
	comparers = map[string]comparer{}
)

func register(s suite) {
	for i := range s.rules {
		s.rules[i].parsed = parse(s.rules[i].pattern)
	}
	for name, same := range s.compare {
		if comparers[name] != nil {
			panic(fmt.Sprintf("differential: %s has two comparers", name))
		}
		comparers[name] = same
	}
	suites = append(suites, &s)
}

// rules makes rules of one weight.
func rules(weight int, patterns ...string) (made []rule) {
	for _, pattern := range patterns {
		made = append(made, rule{pattern: pattern, weight: weight})
	}
	return made
}

// intact makes rules that are never damaged.
func intact(weight int, patterns ...string) []rule {
	made := rules(weight, patterns...)
	for i := range made {
		made[i].intact = true
	}
	return made
}

// intruders put other types, and nothing, under the keys of every suite.
var intruders = func() []rule {
	made := intact(rarely, "SET <key> text", "DEL <key> ; HSET <^key> field 1")
	made = append(made, intact(2*seldom, "DEL <key>")...)
	for i := range made {
		made[i].parsed = parse(made[i].pattern)
	}
	return made
}()

var containers = []string{"object", "xgroup", "xinfo", "memory", "script", "function", "pubsub", "client", "command", "config"}

// nameOf returns a command's name as COMMAND gives it.
func nameOf(args []string) string {
	name := strings.ToLower(args[0])
	if len(args) > 1 && slices.Contains(containers, name) {
		name += "|" + strings.ToLower(args[1])
	}
	return name
}

// Samples returns undamaged commands that the rules produce, by name.
func Samples() map[string][][]string {
	const perRule = 200
	samples := map[string][][]string{}
	for _, s := range suites {
		g := newGenerator(s, 0, 0)
		for _, r := range s.rules {
			for range perRule {
				for _, args := range g.expand(r.parsed) {
					samples[nameOf(args)] = append(samples[nameOf(args)], args)
				}
			}
		}
	}
	return samples
}
