package glob

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestMatch(t *testing.T) {
	for _, c := range []struct{ pattern, fits, misfits string }{
		{"", "", "a"},
		{"a*b*c", "a-b-b-c", "a-c-b"},
		{"?*", "a", ""},
		{"[z-a]x", "mx", "Mx"},
		{"[^ab]", "c", "b"},
		{`[\]]`, "]", `\`},
		{"x[ab", "xb", "x[ab"},
		{`\*`, "*", "a"},
		{`a\`, `a\`, "a"},
		{strings.Repeat("a*", 40) + "b", strings.Repeat("a", 99) + "b", strings.Repeat("a", 100)},
	} {
		assert.True(t, Match([]byte(c.pattern), c.fits), "%q %q", c.pattern, c.fits)
		assert.False(t, Match([]byte(c.pattern), c.misfits), "%q %q", c.pattern, c.misfits)
	}
}
