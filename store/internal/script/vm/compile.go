package vm

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	lua "github.com/yuin/gopher-lua"
	"github.com/yuin/gopher-lua/ast"
	"github.com/yuin/gopher-lua/parse"
)

const (
	// MaxSource is the length of the longest chunk.
	MaxSource = 512 << 10
	// maxNesting bounds the depth of a chunk's syntax, in which each operator of a chain counts.
	maxNesting = 500
	// maxLookups bounds the compiler's search for constants, which is quadratic.
	maxLookups = 1 << 27
)

// Program is a compiled chunk. It never changes, and any VM may run it.
type Program struct {
	proto       *lua.FunctionProto
	maxUpvalues int
	size        int
}

// Size returns about how much memory the Program takes.
func (p *Program) Size() int { return p.size }

// Compile compiles a chunk, whose name appears in errors.
func Compile(source, name string) (*Program, error) {
	if len(source) > MaxSource {
		return nil, fmt.Errorf("%s: longer than %d bytes", name, MaxSource)
	}
	chunk, err := parse.Parse(strings.NewReader(source), name)
	if syntax, ok := errors.AsType[*parse.Error](err); ok {
		line, near := syntax.Pos.Line, syntax.Token
		if line == parse.EOF {
			line, near = 1+strings.Count(source, "\n"), "<eof>"
		}
		return nil, fmt.Errorf("%s:%d: %s near '%.80s'", name, line, syntax.Message, near)
	} else if err != nil {
		return nil, err
	}
	r := rewriter{constants: map[string]struct{}{}}
	if r.block(chunk); r.tooComplex {
		return nil, fmt.Errorf("%s: chunk has too many syntax levels or constants", name)
	}
	proto, err := lua.Compile(chunk, name)
	if refusal, ok := errors.AsType[*lua.CompileError](err); ok {
		return nil, fmt.Errorf("%s:%d: %s", name, refusal.Line, refusal.Message)
	} else if err != nil {
		return nil, err
	}
	p := &Program{proto: proto, size: len(source)}
	p.survey(proto)
	return p, nil
}

func (p *Program) survey(proto *lua.FunctionProto) {
	proto.IsVarArg &^= lua.VarArgNeedsArg // Lua 5.0's table arg would be made without a charge
	p.maxUpvalues = max(p.maxUpvalues, int(proto.NumUpvalues))
	p.size += 1024 + 12*cap(proto.Code) + 64*(cap(proto.Constants)+len(proto.DbgLocals)) + 24*cap(proto.DbgCalls)
	for _, inner := range proto.FunctionPrototypes {
		p.survey(inner)
	}
}

// rewriter replaces the operations that need a hook with calls of it.
type rewriter struct {
	depth      int
	constants  map[string]struct{}
	lookups    int
	tooComplex bool
}

func (r *rewriter) enter() bool {
	r.depth++
	r.tooComplex = r.tooComplex || r.depth > maxNesting || r.lookups > maxLookups
	return !r.tooComplex
}

func (r *rewriter) leave() { r.depth-- }

func (r *rewriter) constant(text string) {
	r.constants[text] = struct{}{}
	r.lookups += len(r.constants)
}

// at gives a new node the line of the one that it stands for.
func at[N ast.PositionHolder](old ast.PositionHolder, node N) N {
	node.SetLine(old.Line())
	node.SetLastLine(old.LastLine())
	return node
}

// hook returns a call of a hook, with one value for each argument and one result.
func (r *rewriter) hook(old ast.PositionHolder, name string, args ...ast.Expr) *ast.FuncCallExpr {
	r.constant(name)
	switch last := args[len(args)-1].(type) {
	case *ast.FuncCallExpr:
		last.AdjustRet = true
	case *ast.Comma3Expr:
		last.AdjustRet = true
	}
	return at(old, &ast.FuncCallExpr{Func: at(old, &ast.IdentExpr{Value: name}), Args: args, AdjustRet: true})
}

func (r *rewriter) block(stmts []ast.Stmt) {
	if r.enter() {
		for i, stmt := range stmts {
			stmts[i] = r.stmt(stmt)
		}
	}
	r.leave()
}

func (r *rewriter) exprs(list []ast.Expr) {
	for i := range list {
		r.expr(&list[i])
	}
}

func (r *rewriter) stmt(stmt ast.Stmt) ast.Stmt {
	switch s := stmt.(type) {
	case *ast.AssignStmt:
		return r.assign(s)
	case *ast.LocalAssignStmt:
		r.exprs(s.Exprs)
	case *ast.FuncCallStmt:
		r.expr(&s.Expr)
	case *ast.ReturnStmt:
		r.exprs(s.Exprs)
	case *ast.DoBlockStmt:
		r.block(s.Stmts)
	case *ast.WhileStmt:
		r.expr(&s.Condition)
		r.block(s.Stmts)
	case *ast.RepeatStmt:
		r.expr(&s.Condition)
		r.block(s.Stmts)
	case *ast.IfStmt:
		r.expr(&s.Condition)
		r.block(s.Then)
		r.block(s.Else)
	case *ast.GenericForStmt:
		r.exprs(s.Exprs)
		r.block(s.Stmts)
	case *ast.NumberForStmt:
		for _, bound := range []*ast.Expr{&s.Init, &s.Limit, &s.Step} {
			if _, literal := (*bound).(*ast.NumberExpr); r.expr(bound) && !literal {
				*bound = r.hook(s, hookNumber, *bound) // it may be a string
			}
		}
		r.block(s.Stmts)
	case *ast.FuncDefStmt:
		target := s.Name.Func
		if target == nil {
			target = at(s, &ast.AttrGetExpr{Object: s.Name.Receiver, Key: at(s, &ast.StringExpr{Value: s.Name.Method})})
			s.Func.ParList.Names = slices.Insert(s.Func.ParList.Names, 0, "self")
		}
		return r.assign(at(s, &ast.AssignStmt{Lhs: []ast.Expr{target}, Rhs: []ast.Expr{s.Func}}))
	}
	return stmt
}

// assign has the hook store into tables. With several targets it first puts all
// that is read into locals, as gopher-lua's own code for a, b = b, a fails to.
func (r *rewriter) assign(s *ast.AssignStmt) ast.Stmt {
	r.exprs(s.Rhs)
	for _, target := range s.Lhs {
		switch target := target.(type) {
		case *ast.AttrGetExpr:
			r.expr(&target.Object)
			r.expr(&target.Key)
		case *ast.IdentExpr:
			r.constant(target.Value)
		}
	}
	store := func(target, value ast.Expr) ast.Stmt {
		if field, ok := target.(*ast.AttrGetExpr); ok {
			return at(s, &ast.FuncCallStmt{Expr: r.hook(s, hookSet, field.Object, field.Key, value)})
		}
		return at(s, &ast.AssignStmt{Lhs: []ast.Expr{target}, Rhs: []ast.Expr{value}})
	}
	if len(s.Lhs) == 1 && len(s.Rhs) == 1 {
		return store(s.Lhs[0], s.Rhs[0])
	}

	read := at(s, new(ast.LocalAssignStmt))
	local := func() ast.Expr {
		read.Names = append(read.Names, "("+strconv.Itoa(len(read.Names))+")")
		return at(s, &ast.IdentExpr{Value: read.Names[len(read.Names)-1]})
	}
	for _, target := range s.Lhs {
		if field, ok := target.(*ast.AttrGetExpr); ok {
			read.Exprs = append(read.Exprs, field.Object, field.Key)
			field.Object, field.Key = local(), local()
		}
	}
	read.Exprs = append(read.Exprs, s.Rhs...)
	var stmts []ast.Stmt
	for _, target := range s.Lhs {
		stmts = append(stmts, store(target, local()))
	}
	stmts = append(stmts, read)
	slices.Reverse(stmts) // Lua assigns from right to left
	return at(s, &ast.DoBlockStmt{Stmts: stmts})
}

// expr rewrites an expression in place, and reports whether there is one.
func (r *rewriter) expr(place *ast.Expr) bool {
	defer r.leave()
	if !r.enter() || *place == nil {
		return false
	}
	switch e := (*place).(type) {
	case *ast.IdentExpr:
		r.constant(e.Value)
	case *ast.StringExpr:
		r.constant(e.Value)
	case *ast.NumberExpr:
		f, _ := ParseNumber(e.Value)
		e.Value = strconv.FormatFloat(f, 'g', -1, 64) // gopher-lua would take 010 for octal
		r.constant(e.Value)
	case *ast.AttrGetExpr:
		r.expr(&e.Object)
		if r.expr(&e.Key); !neverSparse(e.Key) {
			*place = r.hook(e, hookGet, e.Object, e.Key)
		}
	case *ast.TableExpr:
		*place = r.table(e)
	case *ast.StringConcatOpExpr:
		operands := []ast.Expr{e.Lhs, e.Rhs}
		for next, ok := e.Rhs.(*ast.StringConcatOpExpr); ok; next, ok = next.Rhs.(*ast.StringConcatOpExpr) {
			operands = append(operands[:len(operands)-1], next.Lhs, next.Rhs)
		}
		r.exprs(operands)
		*place = r.hook(e, hookConcat, operands...)
	case *ast.UnaryLenOpExpr:
		r.expr(&e.Expr)
		*place = r.hook(e, hookLen, e.Expr)
	case *ast.FuncCallExpr:
		r.constant(e.Method)
		r.expr(&e.Func)
		r.expr(&e.Receiver)
		r.exprs(e.Args)
	case *ast.FunctionExpr:
		r.block(e.Stmts)
	case *ast.LogicalOpExpr:
		r.operands(&e.Lhs, &e.Rhs)
	case *ast.RelationalOpExpr:
		r.operands(&e.Lhs, &e.Rhs)
	case *ast.ArithmeticOpExpr:
		r.operands(&e.Lhs, &e.Rhs)
	case *ast.UnaryMinusOpExpr:
		r.expr(&e.Expr)
	case *ast.UnaryNotOpExpr:
		r.expr(&e.Expr)
	}
	return true
}

func (r *rewriter) operands(lhs, rhs *ast.Expr) {
	r.expr(lhs)
	r.expr(rhs)
}

func neverSparse(key ast.Expr) bool {
	switch key := key.(type) {
	case *ast.StringExpr:
		return true
	case *ast.NumberExpr:
		f, _ := ParseNumber(key.Value)
		return f <= maxGap
	}
	return false
}

func (r *rewriter) table(e *ast.TableExpr) ast.Expr {
	for _, field := range e.Fields {
		if r.expr(&field.Value); r.expr(&field.Key) && !neverSparse(field.Key) {
			field.Key = r.hook(e, hookKey, field.Key)
		}
	}
	return r.hook(e, hookTable, e)
}
