package differential

import (
	"regexp"
	"strconv"
	"strings"
)

// maxBulk is past the sizes at which Redis and Shoal change how they keep a collection.
const maxBulk = 700

// The arguments that stand for something else. No generated value is like them.
const (
	nextCommand = "\x00next command"
	ownReply    = "\x00own reply"
	otherReply  = "\x00other reply"
)

// node is a parsed pattern, which appends arguments.
type node func(g *generator, args []string) []string

var token = regexp.MustCompile(`<[^>\s]+>|#?\{\{?|\}\}?|[][()|;]|[^][()|;{}\s]+`)

type parser struct {
	pattern string
	tokens  []string
}

func parse(pattern string) node {
	p := parser{pattern, append(token.FindAllString(pattern, -1), "")}
	return p.choice("")
}

// choice reads alternatives up to the token end.
func (p *parser) choice(end string) node {
	options := [][]node{nil}
	for {
		text := p.tokens[0]
		p.tokens = p.tokens[1:]
		switch text {
		case end:
			return func(g *generator, args []string) []string {
				for _, part := range options[g.IntN(len(options))] {
					args = part(g, args)
				}
				return args
			}
		case "", ")", "]", "}", "}}":
			panic("differential: unbalanced pattern: " + p.pattern)
		case "|":
			options = append(options, nil)
		default:
			last := &options[len(options)-1]
			*last = append(*last, p.part(text))
		}
	}
}

func (p *parser) part(text string) node {
	switch text {
	case "(":
		return p.choice(")")
	case "[":
		return repeat(p.choice("]"), 0, 1, false)
	case "{", "#{":
		return repeat(p.choice("}"), 1, 3, text[0] == '#')
	case "{{", "#{{":
		return repeat(p.choice("}}"), 1, maxBulk, text[0] == '#')
	case ";":
		text = nextCommand
	case "<reply>":
		text = ownReply
	case "<crossed>":
		text = otherReply
	}
	name := strings.Trim(text, "<^>")
	switch {
	case name == "" || !strings.HasPrefix(text, "<"):
		return func(_ *generator, args []string) []string { return append(args, text) }
	case text[1] == '^':
		return func(g *generator, args []string) []string { return append(args, g.last[name]) }
	}
	return func(g *generator, args []string) []string { return append(args, g.word(name)) }
}

func repeat(body node, least, most int, counted bool) node {
	return func(g *generator, args []string) []string {
		n := least + g.IntN(most-least+1)
		if counted {
			args = append(args, strconv.Itoa(n))
		}
		for range n {
			args = body(g, args)
		}
		return args
	}
}
