package syntax

// block parses statements in a scope of their own, which begins with the given variables.
func (p *parser) block(variables ...*Variable) []Stmt {
	outside := len(p.scope.locals)
	p.declare(variables...)
	body := p.statements()
	p.forget(outside)
	return body
}

func (p *parser) atBlockEnd() bool {
	switch p.token {
	case kwElse, kwElseif, kwEnd, kwUntil, eof:
		return true
	}
	return false
}

func (p *parser) statements() (body []Stmt) {
	p.descend()
	for last := false; !last && !p.atBlockEnd(); p.accept(semicolon) {
		last = p.token == kwReturn || p.token == kwBreak
		if p.accept(kwLocal) {
			body = append(body, p.local()...)
		} else {
			body = append(body, p.statement())
		}
	}
	p.ascend()
	return body
}

func (p *parser) statement() Stmt {
	switch line := p.line; {
	case p.accept(kwIf):
		return p.conditional(line)
	case p.accept(kwWhile):
		condition := p.expression()
		p.expect(kwDo)
		return &While{Condition: condition, Body: p.loopBody(kwWhile, line), Line: line}
	case p.accept(kwRepeat):
		return p.repeat(line)
	case p.accept(kwFor):
		return p.forLoop(line)
	case p.accept(kwDo):
		body := p.block()
		p.expectCloser(kwEnd, kwDo, line)
		return &Do{body}
	case p.accept(kwFunction):
		return p.namedFunction(line)
	case p.accept(kwReturn):
		if p.atBlockEnd() || p.token == semicolon {
			return &Return{}
		}
		return &Return{p.expressions()}
	case p.accept(kwBreak):
		if p.scope.loops == 0 {
			p.fail("no loop to break")
		}
		return Break{}
	}
	first := p.suffixed()
	if call, ok := first.(*Call); ok {
		return call
	}
	return p.assignment(first)
}

func (p *parser) assignment(first Expr) Stmt {
	targets := []Expr{p.assignable(first)}
	for p.accept(comma) {
		if len(targets) == maxNesting {
			p.fail("more than %d variables in an assignment", maxNesting)
		}
		targets = append(targets, p.assignable(p.suffixed()))
	}
	p.expect(assign)
	values := p.expressions()
	return &Assign{Targets: targets, Values: values, Line: p.lastLine}
}

func (p *parser) assignable(e Expr) Expr {
	switch e.(type) {
	case Local, Upvalue, *Global, *Index:
	default:
		p.fail("syntax error")
	}
	return e
}

// local parses what follows "local". As the manual says, "local function f" is "local f; f = function".
func (p *parser) local() []Stmt {
	if line := p.line; p.accept(kwFunction) {
		v := &Variable{Name: p.name()}
		p.declare(v)
		return []Stmt{
			&Declare{Variables: []*Variable{v}},
			&Assign{Targets: []Expr{Local{v}}, Values: []Expr{p.function(line)}, Line: line},
		}
	}
	s := &Declare{Variables: p.variables()}
	if p.accept(assign) {
		s.Values = p.expressions()
	}
	p.declare(s.Variables...)
	return []Stmt{s}
}

func (p *parser) namedFunction(line int) Stmt {
	target := p.resolve(p.name())
	for p.accept(dot) {
		target = p.field(target)
	}
	var self []*Variable
	if p.accept(colon) {
		target, self = p.field(target), []*Variable{{Name: "self"}}
	}
	return &Assign{Targets: []Expr{target}, Values: []Expr{p.function(line, self...)}, Line: line}
}

func (p *parser) conditional(line int) Stmt {
	s := &If{}
	for more := true; more; more = p.accept(kwElseif) {
		condition := p.expression()
		p.expect(kwThen)
		s.Clauses = append(s.Clauses, Clause{Condition: condition, Body: p.block(), Line: line})
	}
	if p.accept(kwElse) {
		s.Else = p.block()
	}
	p.expectCloser(kwEnd, kwIf, line)
	return s
}

// loopBody parses from after "do" to after "end".
func (p *parser) loopBody(opener Token, line int, variables ...*Variable) []Stmt {
	p.scope.loops++
	body := p.block(variables...)
	p.scope.loops--
	p.expectCloser(kwEnd, opener, line)
	return body
}

func (p *parser) repeat(line int) Stmt {
	outside := len(p.scope.locals)
	p.scope.loops++
	body := p.statements()
	p.scope.loops--
	p.expectCloser(kwUntil, kwRepeat, line)
	condition := p.expression()
	p.forget(outside)
	return &Repeat{Condition: condition, Body: body, Line: p.lastLine}
}

func (p *parser) forLoop(line int) Stmt {
	variables := p.variables()
	if len(variables) == 1 && p.accept(assign) {
		return p.numericFor(variables[0], line)
	}
	p.expect(kwIn)
	s := &GenericFor{Variables: variables, Line: p.line}
	s.Values = p.expressions()
	p.expect(kwDo)
	s.Body = p.loopBody(kwFor, line, variables...)
	return s
}

func (p *parser) numericFor(v *Variable, line int) Stmt {
	s := &NumericFor{Variable: v, Start: p.expression(), Step: Number(1)}
	p.expect(comma)
	s.Limit = p.expression()
	if p.accept(comma) {
		s.Step = p.expression()
	}
	p.expect(kwDo)
	s.Line = p.lastLine
	s.Body = p.loopBody(kwFor, line, v)
	return s
}

// function parses from a function's parameters to its end. A method is given its first.
func (p *parser) function(line int, params ...*Variable) *Function {
	f := &Function{Params: params, Line: line}
	p.expect(openParen)
	for more := p.token != closeParen; more; more = p.accept(comma) {
		if p.accept(ellipsis) {
			f.Variadic, f.Arg = true, &Variable{Name: "arg"}
			break
		}
		f.Params = append(f.Params, &Variable{Name: p.name()})
	}
	p.expect(closeParen)

	p.scope = &scope{outer: p.scope, function: f}
	p.declare(f.Params...)
	if f.Arg != nil {
		p.declare(f.Arg)
	}
	f.Body = p.block()
	p.forget(0)
	p.scope = p.scope.outer
	p.expectCloser(kwEnd, kwFunction, line)
	return f
}
