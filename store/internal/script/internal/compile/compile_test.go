package compile

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/store/internal/script/internal/syntax"
)

func names(prefix string, n int) string {
	list := make([]string, n)
	for i := range list {
		list[i] = fmt.Sprint(prefix, i)
	}
	return strings.Join(list, ",")
}

func TestSyntaxErrors(t *testing.T) {
	for source, want := range map[string]string{
		"x = = 1":                                "1: unexpected symbol near '='",
		"if x then\n\nf()":                       "3: 'end' expected (to close 'if' at line 1) near '<eof>'",
		"x = 'a\nb'":                             "1: unfinished string near ''a'",
		"x = [==[ ]]":                            "1: unfinished long string or comment near '[==['",
		"\r\n\n\r\rx = 1..2":                     "4: malformed number near '1..2'",
		`x = "\256"`:                             `1: escape sequence too large near '"\256'`,
		"f\n(1)":                                 "2: ambiguous syntax (function call x new statement) near '('",
		"f() = 1":                                "1: unexpected symbol near '='",
		"(a) = 1":                                "1: syntax error near '='",
		"return 1 x = 2":                         "1: '<eof>' expected near 'x'",
		"function f() return ... ":               "1: cannot use '...' outside a vararg function near '...'",
		"while x do f(function() break end) end": "1: no loop to break near 'end'",
	} {
		_, err := Chunk(source)
		assert.EqualError(t, err, want, source)
	}
}

func TestLimits(t *testing.T) {
	const many = 100_000
	for _, c := range []struct{ fits, exceeds, message string }{
		{"local " + names("a", 200), "local " + names("a", 201), "more than 200 local variables"},
		{"f(" + names("a", 249) + ")", "f(" + names("a", 250) + ")", "too complex"},
		{
			"local " + names("a", 60) + " return function() return " + names("a", 60) + " end",
			"local " + names("a", 61) + " return function() return " + names("a", 61) + " end", "more than 60 upvalues",
		},
		{"return " + strings.Repeat("not ", 190) + "a", "return " + strings.Repeat("(", many), syntax.TooDeep},
		{strings.Repeat("do ", 190) + strings.Repeat("end ", 190), strings.Repeat("do ", many), syntax.TooDeep},
		{"return a" + strings.Repeat("+a", 4000), "return a" + strings.Repeat("+a", many), syntax.TooDeep},
		{"a" + strings.Repeat(":m()", 4000), "a" + strings.Repeat(":m()", many), syntax.TooDeep},
		{"if a" + strings.Repeat(" or a", 4000) + " then end", "if a" + strings.Repeat(" or a", many) + " then end", syntax.TooDeep},
	} {
		_, err := Chunk(c.fits)
		assert.NoError(t, err, c.message)
		_, err = Chunk(c.exceeds)
		assert.ErrorContains(t, err, c.message)
	}
}

// checkCode holds a function to what the machine takes on trust.
func checkCode(t *testing.T, f *Function) {
	require.LessOrEqual(t, f.Registers, maxRegisters)
	require.Len(t, f.Lines, len(f.Code))
	require.Equal(t, Return, f.Code[len(f.Code)-1].Op)
	for at, in := range f.Code {
		require.LessOrEqual(t, int(in.A), f.Registers)
		if Jump <= in.Op && in.Op <= ForIterate {
			target := at + 1 + int(in.C)
			require.True(t, 0 <= target && target < len(f.Code), "a jump leaves the function")
			isCounted := in.Op == Loop || in.Op == ForStep || in.Op == ForIterate
			require.Equal(t, isCounted, in.C < 0, "only the jumps that are counted may go backwards")
		}
	}
	for _, inner := range f.Inner {
		checkCode(t, inner)
	}
}

func FuzzChunk(f *testing.F) {
	for _, seed := range []string{
		"local a, b <const> = 1", "--[==[ ]] ]==] return [[\r\nx]], '\\065\\\n', 0x1F, .5e+3",
		"for k, v in pairs{1, x = 2; [3] = ...} do if k then break elseif not v then return f(k):m'x' else end end",
		"local function f(a, ...) repeat local b = a and -a or #arg until function() return b end end",
		"function t.a.b:c() for i = 1, 2, 3 do while i ~= 2 do t[i], i = i .. i .. 2 ^ -i, i >= 1 end end end",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, source string) {
		if code, err := Chunk(source); err != nil {
			require.IsType(t, &syntax.Error{}, err)
		} else {
			checkCode(t, code)
		}
	})
}
