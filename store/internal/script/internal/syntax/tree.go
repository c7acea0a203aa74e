// Package syntax parses Lua 5.1 into a tree in which every name is resolved.
//
// A node's Line is the one that Redis names if the operation fails. For most that is where the
// node ends, since Redis's Lua emits an instruction once it has read all its operands.
package syntax

// Variable is one declaration of a local.
type Variable struct {
	Name     string
	Captured bool // an inner function uses it
}

// Expr is an expression.
type Expr interface{ expr() }

// The expressions.
type (
	// Nil is nil.
	Nil struct{}
	// Bool is true or false.
	Bool bool
	// Number is a numeral, or arithmetic on numerals.
	Number float64
	// String is a quoted string, or the name of a field.
	String string
	// Vararg is "...".
	Vararg struct{}

	// Local is a variable of the function itself.
	Local struct{ *Variable }
	// Upvalue is a variable of an enclosing function.
	Upvalue struct {
		*Variable
		Index int // in Function.Upvalues
	}
	// Global is a name that no scope declares.
	Global struct {
		Name string
		Line int
	}
	// Index is Object[Key].
	Index struct {
		Object, Key Expr
		Line        int
	}

	// Call is Callee(Args), or Callee:Method(Args).
	Call struct {
		Callee           Expr
		Method           string
		Args             []Expr
		Line, MethodLine int
	}
	// Paren is an expression in parentheses: it has one value, and cannot be assigned to.
	Paren struct{ Inner Expr }

	// Unary is not, - or #.
	Unary struct {
		Op      Token
		Operand Expr
		Line    int
	}
	// Binary is any operator between two operands.
	Binary struct {
		Op          Token
		Left, Right Expr
		Line        int
	}

	// Table is a constructor.
	Table struct {
		Fields []Field
		Line   int
	}
	// Function is a function's definition, or a whole chunk.
	Function struct {
		Params   []*Variable
		Upvalues []*Variable
		Body     []Stmt
		Line     int

		Variadic   bool
		UsesVararg bool
		// Arg is Lua 5.0's local "arg", which every variadic function but a chunk has. It lists
		// the extra arguments unless the function uses "...".
		Arg *Variable
	}
)

// Field is an item of a Table. That of a list has no Key.
type Field struct {
	Key, Value Expr
	Line       int
}

// Stmt is a statement.
type Stmt interface{ stmt() }

// The statements, besides Call.
type (
	// Declare is "local Variables = Values".
	Declare struct {
		Variables []*Variable
		Values    []Expr
	}
	// Assign is "Targets = Values". Each target is a Local, an Upvalue, a Global or an Index.
	Assign struct {
		Targets, Values []Expr
		Line            int
	}
	// Do is a block.
	Do struct{ Body []Stmt }
	// If runs the first of Clauses whose condition holds, or Else.
	If struct {
		Clauses []Clause
		Else    []Stmt
	}
	// While is a while loop.
	While Clause
	// Repeat is a repeat loop, whose condition sees the locals of its body.
	Repeat Clause
	// NumericFor is "for Variable = Start, Limit, Step".
	NumericFor struct {
		Variable           *Variable
		Start, Limit, Step Expr
		Body               []Stmt
		Line               int
	}
	// GenericFor is "for Variables in Values".
	GenericFor struct {
		Variables []*Variable
		Values    []Expr
		Body      []Stmt
		Line      int
	}
	// Return ends a function.
	Return struct{ Values []Expr }
	// Break ends the innermost loop.
	Break struct{}
)

// Clause is a condition with the block that it governs.
type Clause struct {
	Condition Expr
	Body      []Stmt
	Line      int
}

func (Nil) expr()       {}
func (Bool) expr()      {}
func (Number) expr()    {}
func (String) expr()    {}
func (Vararg) expr()    {}
func (Local) expr()     {}
func (Upvalue) expr()   {}
func (*Global) expr()   {}
func (*Index) expr()    {}
func (*Call) expr()     {}
func (*Paren) expr()    {}
func (*Unary) expr()    {}
func (*Binary) expr()   {}
func (*Table) expr()    {}
func (*Function) expr() {}

func (*Call) stmt()       {}
func (*Declare) stmt()    {}
func (*Assign) stmt()     {}
func (*Do) stmt()         {}
func (*If) stmt()         {}
func (*While) stmt()      {}
func (*Repeat) stmt()     {}
func (*NumericFor) stmt() {}
func (*GenericFor) stmt() {}
func (*Return) stmt()     {}
func (Break) stmt()       {}

// Bare returns e without its parentheses.
func Bare(e Expr) Expr {
	for {
		paren, ok := e.(*Paren)
		if !ok {
			return e
		}
		e = paren.Inner
	}
}
