// Package luagen writes random Lua programs from a grammar. Each ends soon, and returns a log of
// what it computed that does not depend on addresses or on the order of pairs.
package luagen

import (
	"math/rand/v2"
	"slices"
	"strings"
)

// prelude gives a program the helpers that the grammar uses. Every function and every loop begins
// with step, so that none runs for ever.
const prelude = `local log, fuel = {}, 80
local function step() fuel = fuel - 1 if fuel < 0 then error('spent', 0) end end
local function show(v, deep)
 local kind = type(v)
 if kind == 'number' then return v ~= v and 'nan' or ('%.17g'):format(v) end
 if kind == 'string' then return '"' .. v end
 if kind == 'boolean' then return tostring(v) end
 if kind ~= 'table' or deep then return kind end
 local parts = {}
 for k, e in next, v do parts[#parts + 1] = show(k, 1) .. '=' .. show(e, 1) end
 table.sort(parts)
 return '{' .. table.concat(parts, ',') .. '}'
end
local function out(...)
 local parts = {...}
 for i = 1, select('#', ...) do parts[i] = show(parts[i]) end
 log[#log + 1] = table.concat(parts, ' ')
 return ...
end
local function id(...) return ... end
`

const (
	// maxDepth and maxRules bound a program's nesting and size. Beyond either, only leaves are chosen.
	maxDepth = 9
	maxRules = 150
)

// names are few, so that locals often shadow each other.
var names = strings.Fields("a b c d e f g h")

type variable struct{ name, kind string }

// scope is what the code that is being written may use.
type scope struct {
	variables        []variable
	inLoop, variadic bool
}

type generator struct {
	*rand.Rand
	text  strings.Builder
	scope scope
	rules int // how many have been used
}

// Program returns the program with the given number.
func Program(seed, number uint64) string {
	g := generator{Rand: rand.New(rand.NewPCG(seed, number))}
	g.expand("<program>", 0)
	return prelude + g.breakLines(g.text.String())
}

// expand writes a template of the grammar.
func (g *generator) expand(template string, depth int) {
	var pending []variable
	var outer []scope
	for {
		before, mark, rest := cutMark(template)
		g.text.WriteString(before)
		template = rest
		switch {
		case mark == "":
			return
		case mark[0] == '+':
			pending = append(pending, variable{names[g.IntN(len(names))], mark[1:]})
			g.text.WriteString(pending[len(pending)-1].name)
		case mark[0] == '=':
			g.text.WriteString(g.variable(mark[1:]))
		case mark == "end":
			g.scope, outer = outer[len(outer)-1], outer[:len(outer)-1]
		case mark == "do", mark == "loop", mark == "fn", mark == "vfn":
			outer = append(outer, g.scope)
			g.open(mark)
			fallthrough
		case mark == "bind":
			g.scope.variables, pending = slices.Concat(g.scope.variables, pending), nil
		default:
			g.expand(g.choose(mark, depth), depth+1)
		}
	}
}

// cutMark splits a template at its first <mark>. Lua's own < is always followed by a space, or by "= ".
func cutMark(template string) (before, mark, after string) {
	for at := range len(template) {
		rest := template[at:]
		if rest[0] == '<' && !strings.HasPrefix(rest, "< ") && !strings.HasPrefix(rest, "<= ") {
			mark, after, _ = strings.Cut(rest[1:], ">")
			return template[:at], mark, after
		}
	}
	return template, "", ""
}

func (g *generator) open(mark string) {
	switch mark {
	case "do":
		return
	case "loop":
		g.scope.inLoop = true
	default:
		g.scope.inLoop, g.scope.variadic = false, mark == "vfn"
	}
	g.text.WriteString("step();")
}

// variable returns a visible variable of a kind. Each kind has one, named like it, that nothing shadows.
func (g *generator) variable(kind string) string {
	var visible, seen []string
	for _, v := range slices.Backward(g.scope.variables) {
		if v.kind == kind && !slices.Contains(seen, v.name) {
			visible = append(visible, v.name)
		}
		seen = append(seen, v.name)
	}
	if len(visible) == 0 || g.IntN(6) == 0 {
		return kind
	}
	return visible[g.IntN(len(visible))]
}

// choose returns one of a rule's templates that is allowed here.
func (g *generator) choose(name string, depth int) string {
	r, known := grammar[name]
	if !known {
		panic("the grammar has no rule " + name)
	}
	g.rules++
	templates := r.branches
	exhausted := depth >= maxDepth || g.rules > maxRules
	if len(r.leaves) > 0 && (len(templates) == 0 || exhausted || g.IntN(100) < r.leafPercent) {
		templates = r.leaves
	}
	for {
		template := templates[g.IntN(len(templates))]
		needsLoop, needsVarargs := strings.HasPrefix(template, onlyInLoop), strings.HasPrefix(template, onlyVariadic)
		if needsLoop && !g.scope.inLoop || needsVarargs && !g.scope.variadic {
			continue
		}
		return strings.TrimPrefix(strings.TrimPrefix(template, onlyInLoop), onlyVariadic)
	}
}

// breakLines turns some spaces into ends of lines, so that errors have lines to get wrong.
// No string in the grammar holds a space.
func (g *generator) breakLines(text string) string {
	breaks := []string{"\n", "\n", "\n", "\r\n", "\n\n", " -- note\n", " --[==[ ]] \n ]==] "}
	var out strings.Builder
	for word := range strings.SplitSeq(text, " ") {
		if g.IntN(8) == 0 {
			out.WriteString(breaks[g.IntN(len(breaks))])
		} else {
			out.WriteByte(' ')
		}
		out.WriteString(word)
	}
	return out.String()
}
