// Package compile turns Lua 5.1 into instructions for a register machine.
//
// A function's registers are a window on the stack. Its locals take the lowest, in the order
// of their declaration, and the temporaries of an expression are pushed and popped above them.
package compile

import (
	"cmp"
	"slices"
)

// Op is an operation.
type Op uint8

// The operations. R is the registers, K the constants and U the upvalues. A jump adds C to the
// position of the next instruction.
const (
	Move     Op = iota // R[A] = R[B]
	Load               // R[A] = K[C]
	LoadBool           // R[A] = Flag
	LoadNil            // R[A] and what follows, C in all, = nil

	GetUpvalue // R[A] = U[B]
	SetUpvalue // U[B] = R[A]
	GetGlobal  // R[A] = the global K[C]
	SetGlobal  // the global K[C] = R[A]
	GetIndex   // R[A] = R[B][R[C]]
	SetIndex   // R[B][R[C]] = R[A]
	GetField   // R[A] = R[B][K[C]], where K[C] is a string
	SetField   // R[B][K[C]] = R[A], likewise
	GetMethod  // R[A], R[A+1] = R[B][K[C]], R[B]

	NewTable // R[A] = a table of the size Shapes[C]
	SetList  // R[A][C+1], R[A][C+2], ... = the list after R[A]

	Add // R[A] = R[B] + R[C], and so on
	Sub
	Mul
	Div
	Mod
	Pow
	AddConstant // R[A] = R[B] + K[C], where K[C] is a number, and so on in the same order
	SubConstant
	MulConstant
	DivConstant
	ModConstant
	PowConstant
	Negate // R[A] = -R[B]
	Not    // R[A] = not R[B]
	Length // R[A] = #R[B]
	Concat // R[A] = R[B] .. R[B+1] .. and so on to R[C]

	Jump        // forwards
	Loop        // a jump backwards, which counts towards the next check on the script
	IfTrue      // jump if the truth of R[A] is Flag
	IfEqual     // jump if (R[A] == R[B]) is Flag
	IfLess      // jump if (R[A] < R[B]) is Flag
	IfLessEqual // jump if (R[A] <= R[B]) is Flag

	ForPrepare // make numbers of a loop's counter R[A], limit R[A+1] and step R[A+2]; go one step back; jump
	ForStep    // step the counter; if it is within the limit, copy it to R[A+3] and jump
	ForIterate // B values from R[A+3] = R[A](R[A+1], R[A+2]); unless the first is nil, copy it to R[A+2] and jump

	// These three take a list: the B registers after R[A] or, if Flag is set, all up to the top
	// of the stack. SetList does too. A call or a Vararg with a C of All has just set that top.
	Call     // C values from R[A] = R[A](the list)
	TailCall // Call, which a Lua function answers in place of this one; a Return follows
	Return   // return the list, which here begins at R[A] itself

	Vararg  // C values from R[A] = ...
	Closure // R[A] = a closure of Inner[C]
	Close   // the locals from R[A] up go out of scope, so closures get their own copies
)

// All, as a count of values, means as many as there are.
const All = -1

// Register is the number of a register. A window of 256 needs no check of bounds.
type Register = uint8

// Instruction is an operation with its operands.
type Instruction struct {
	Op   Op
	A, B Register
	Flag bool
	C    int32
}

// Function is the code of a Lua function.
type Function struct {
	Code      []Instruction
	Constants []any // each a float64 or a string
	Shapes    []Shape
	Captures  []Capture // one for each upvalue
	Inner     []*Function

	Params    int
	Registers int
	Variadic  bool
	NeedsArg  bool // the register after the parameters gets a table of the extra arguments

	// For error messages.
	Lines    []int32   // of each instruction
	Operands []Operand // in the order of the instructions
}

// Shape is how many items of each kind a table's constructor has.
type Shape struct{ Listed, Keyed int }

// Capture says where a new closure finds an upvalue in the function that makes it.
type Capture struct {
	IsLocal bool  // else it is an upvalue there too
	Index   uint8 // of the register or the upvalue
}

// Operand says which variable an instruction finds in a register.
type Operand struct {
	At       int32
	Register Register
	Kind     Kind
	Name     string
}

// Kind is a kind of variable.
type Kind uint8

// The kinds of variable.
const (
	KindLocal Kind = iota
	KindUpvalue
	KindGlobal
	KindField
	KindMethod
)

func (k Kind) String() string { return [...]string{"local", "upvalue", "global", "field", "method"}[k] }

// Operand returns the variable that an instruction finds in a register, if it is one.
func (f *Function) Operand(at int, r Register) (Operand, bool) {
	i, _ := slices.BinarySearchFunc(f.Operands, int32(at), func(o Operand, at int32) int { return cmp.Compare(o.At, at) })
	for ; i < len(f.Operands) && int(f.Operands[i].At) == at; i++ {
		if f.Operands[i].Register == r {
			return f.Operands[i], true
		}
	}
	return Operand{}, false
}
