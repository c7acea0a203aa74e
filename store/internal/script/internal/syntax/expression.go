package syntax

// precedence is how tightly each binary operator binds, and 0 for other tokens.
var precedence = [tokenCount]int{
	Or:   1,
	And:  2,
	Less: 3, Greater: 3, LessEqual: 3, GreaterEqual: 3, NotEqual: 3, Equal: 3,
	DotDot: 4,
	Plus:   5, Minus: 5,
	Star: 6, Slash: 6, Percent: 6,
	Caret: 8,
}

const unaryPrecedence = 7

func (p *parser) expression() Expr { return p.operation(0) }

func (p *parser) expressions() []Expr {
	list := []Expr{p.expression()}
	for p.accept(comma) {
		p.readLate(list[len(list)-1])
		list = append(list, p.expression())
	}
	return list
}

// readLate moves the reading of a global or a field to the line of the token just passed. Redis's
// Lua puts it off until it has seen the comma, operator or bracket that follows.
func (p *parser) readLate(e Expr) {
	switch e := e.(type) {
	case *Global:
		e.Line = p.lastLine
	case *Index:
		e.Line = p.lastLine
	}
}

// operation parses an expression up to the first operator that binds no tighter than floor.
func (p *parser) operation(floor int) Expr {
	p.descend()
	var left Expr
	if op := p.token; op == Not || op == Minus || op == Hash {
		p.advance()
		operand := p.operation(unaryPrecedence)
		left = foldUnary(&Unary{Op: op, Operand: operand, Line: p.lastLine})
	} else {
		left = p.operand()
	}
	for op := p.token; precedence[op] > floor; op = p.token {
		p.advance()
		p.readLate(left)
		rightFloor := precedence[op]
		if op == DotDot || op == Caret {
			rightFloor-- // they group to the right
		}
		right := p.operation(rightFloor)
		left = foldBinary(&Binary{Op: op, Left: left, Right: right, Line: p.lastLine})
	}
	p.ascend()
	return left
}

func (p *parser) operand() Expr {
	var literal Expr
	switch p.token {
	case kwNil:
		literal = Nil{}
	case kwTrue, kwFalse:
		literal = Bool(p.token == kwTrue)
	case numeral:
		literal = Number(p.number)
	case quoted:
		literal = String(p.text)
	case ellipsis:
		if !p.scope.function.Variadic {
			p.fail("cannot use '...' outside a vararg function")
		}
		literal, p.scope.function.UsesVararg = Vararg{}, true
	case openBrace:
		return p.table()
	case kwFunction:
		p.advance()
		return p.function(p.lastLine)
	default:
		return p.suffixed()
	}
	p.advance()
	return literal
}

// suffixed parses a name or parentheses, with the indexes and calls that follow.
func (p *parser) suffixed() Expr {
	e := p.primary()
	for {
		switch p.token {
		case dot:
			p.advance()
			e = p.field(e)
		case openBracket:
			key := p.bracketed()
			e = &Index{Object: e, Key: key, Line: p.lastLine}
		case colon:
			p.advance()
			method := p.name()
			p.readLate(e)
			e = p.arguments(&Call{Callee: e, Method: method, MethodLine: p.lastLine})
		case openParen, openBrace, quoted:
			e = p.arguments(&Call{Callee: e})
		default:
			return e
		}
	}
}

func (p *parser) primary() Expr {
	if p.token == identifier {
		return p.resolve(p.name())
	}
	line := p.line
	if !p.accept(openParen) {
		p.fail("unexpected symbol")
	}
	inner := p.expression()
	p.expectCloser(closeParen, openParen, line)
	p.readLate(inner)
	return &Paren{inner}
}

func (p *parser) field(object Expr) Expr {
	key := String(p.name())
	return &Index{Object: object, Key: key, Line: p.lastLine}
}

func (p *parser) bracketed() Expr {
	p.expect(openBracket)
	key := p.expression()
	p.expect(closeBracket)
	return key
}

func (p *parser) arguments(call *Call) *Call {
	call.Line = p.line
	switch p.token {
	case quoted, openBrace:
		call.Args = []Expr{p.operand()}
	case openParen:
		if p.line != p.lastLine {
			p.fail("ambiguous syntax (function call x new statement)")
		}
		p.advance()
		if p.accept(closeParen) {
			break
		}
		call.Args = p.expressions()
		p.expectCloser(closeParen, openParen, call.Line)
		p.readLate(call.Args[len(call.Args)-1])
	default:
		p.fail("function arguments expected")
	}
	return call
}

func (p *parser) table() Expr {
	t := &Table{Line: p.line}
	p.expect(openBrace)
	var item Expr // the latest field, if it has no key
	for more := true; more && p.token != closeBrace; more = p.accept(comma) || p.accept(semicolon) {
		p.readLate(item)
		field := Field{Key: p.fieldKey()}
		field.Value = p.expression()
		field.Line = p.lastLine
		t.Fields = append(t.Fields, field)
		item = nil
		if field.Key == nil {
			item = field.Value
		}
	}
	p.expectCloser(closeBrace, openBrace, t.Line)
	p.readLate(item)
	return t
}

// fieldKey parses "name =" or "[key] =", if one comes next.
func (p *parser) fieldKey() (key Expr) {
	switch {
	case p.token == openBracket:
		key = p.bracketed()
	case p.token == identifier && p.following() == assign:
		key = String(p.name())
	default:
		return nil
	}
	p.expect(assign)
	return key
}

func (p *parser) following() Token {
	ahead := p.lexer
	ahead.advance()
	return ahead.token
}
