package syntax

import "slices"

// The limits of Redis's Lua.
const (
	maxNesting  = 200
	maxLocals   = 200
	maxUpvalues = 60
)

// TooDeep is the message for a chunk that nests beyond a limit.
const TooDeep = "chunk has too many syntax levels"

// parser descends recursively, with a method for each rule of the manual's grammar.
type parser struct {
	lexer
	scope   *scope
	visible map[string]*binding
	nesting int
}

// binding is what a name means, until its block ends.
type binding struct {
	variable *Variable
	owner    *scope
	shadowed *binding
}

// scope is what is known inside the function that is being parsed.
type scope struct {
	outer    *scope
	function *Function
	locals   []*Variable // those that are visible, the latest last
	loops    int
}

// Parse parses a chunk. Its error is an *Error.
func Parse(source string) (chunk *Function, err error) {
	defer Catch(&err)
	chunk = &Function{Variadic: true, Line: 1}
	p := parser{lexer: lexer{source: source, line: 1}, scope: &scope{function: chunk}, visible: map[string]*binding{}}
	p.advance()
	chunk.Body = p.block()
	p.expect(eof)
	return chunk, nil
}

// Catch, when deferred, turns a panic with an *Error into a result.
func Catch(err *error) {
	switch cause := recover().(type) {
	case nil:
	case *Error:
		*err = cause
	default:
		panic(cause)
	}
}

// accept moves past the token if it is the given one.
func (p *parser) accept(token Token) bool {
	if p.token != token {
		return false
	}
	p.advance()
	return true
}

func (p *parser) expect(token Token) {
	if !p.accept(token) {
		p.fail("'%s' expected", token)
	}
}

// expectCloser is expect for a token that ends what began on an earlier line.
func (p *parser) expectCloser(closer, opener Token, line int) {
	if p.token != closer && line != p.line {
		p.fail("'%s' expected (to close '%s' at line %d)", closer, opener, line)
	}
	p.expect(closer)
}

func (p *parser) name() string {
	text := p.text
	p.expect(identifier)
	return text
}

func (p *parser) descend() {
	p.nesting++
	if p.nesting > maxNesting {
		p.fail(TooDeep)
	}
}

func (p *parser) ascend() { p.nesting-- }

// variables parses a list of names. They are not visible until they are declared.
func (p *parser) variables() []*Variable {
	list := []*Variable{{Name: p.name()}}
	for p.accept(comma) {
		list = append(list, &Variable{Name: p.name()})
	}
	return list
}

func (p *parser) declare(variables ...*Variable) {
	for _, v := range variables {
		p.visible[v.Name] = &binding{variable: v, owner: p.scope, shadowed: p.visible[v.Name]}
	}
	p.scope.locals = append(p.scope.locals, variables...)
	if len(p.scope.locals) > maxLocals {
		p.fail("function has more than %d local variables", maxLocals)
	}
}

// forget ends the scope of the function's locals, but for the first so many.
func (p *parser) forget(kept int) {
	for _, v := range p.scope.locals[kept:] {
		p.visible[v.Name] = p.visible[v.Name].shadowed
	}
	p.scope.locals = p.scope.locals[:kept]
}

// resolve returns what a name means here.
func (p *parser) resolve(name string) Expr {
	b := p.visible[name]
	switch {
	case b == nil:
		return &Global{Name: name, Line: p.lastLine}
	case b.owner == p.scope:
		return Local{b.variable}
	}
	return p.capture(b.variable, b.owner)
}

// capture makes v an upvalue of every function between its owner and here, so that each
// closure can hand it to the next.
func (p *parser) capture(v *Variable, owner *scope) Upvalue {
	v.Captured = true
	for s := p.scope; s != owner && !slices.Contains(s.function.Upvalues, v); s = s.outer {
		if len(s.function.Upvalues) == maxUpvalues {
			p.fail("function has more than %d upvalues", maxUpvalues)
		}
		s.function.Upvalues = append(s.function.Upvalues, v)
	}
	return Upvalue{v, slices.Index(p.scope.function.Upvalues, v)}
}
