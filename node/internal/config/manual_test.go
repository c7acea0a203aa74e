package config

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var rewrite = flag.Bool("rewrite", false, "refresh the lists in docs/configuration.md")

// checkManual compares the paragraph that follows a header.
func checkManual(t *testing.T, header, want string) {
	t.Helper()
	const path = "../../../docs/configuration.md"
	page, err := os.ReadFile(path)
	require.NoError(t, err)
	before, rest, found := strings.Cut(string(page), header)
	require.True(t, found, header)
	got, after, _ := strings.Cut(rest, "\n\n")
	if *rewrite {
		write(t, path, before+header+want+"\n"+after)
		return
	}
	assert.Equal(t, want, got+"\n", "run go test ./node/internal/config -rewrite")
}

func TestTheManualListsEveryDirective(t *testing.T) {
	var rows strings.Builder
	for _, d := range directives {
		fmt.Fprintf(&rows, "| `%s` | %s | %s | %s |\n", strings.Join(d.names(), "`, `"), d.Default, map[bool]string{true: "yes"}[d.Live], d.Help)
	}
	checkManual(t, "| Directive | Default | Live | Meaning |\n|---|---|---|---|\n", rows.String())
}

func TestTheManualListsWhatIsRefused(t *testing.T) {
	var rows strings.Builder
	for _, r := range refusals {
		fmt.Fprintf(&rows, "| `%s` | %s | %s |\n", r.name, r.harmless, strings.ReplaceAll(r.reason, "*", `\*`))
	}
	checkManual(t, "| Refused | Unless it is | Why |\n|---|---|---|\n", rows.String())
}

func TestTheManualListsWhatHasNoEffect(t *testing.T) {
	const width = 140
	lines := []string{""}
	for _, d := range known {
		if !d.inert {
			continue
		}
		if len(lines[len(lines)-1])+len(d.Name) > width {
			lines = append(lines, "")
		}
		lines[len(lines)-1] = strings.TrimSpace(lines[len(lines)-1] + " `" + d.Name + "`")
	}
	checkManual(t, "<summary>All directives that have no effect</summary>\n\n", strings.Join(lines, "\n")+"\n")
}
