package integration

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/integration/internal/harness"
)

var rewritePage = flag.Bool("rewrite", false, "bring the list of commands in docs/compatibility.md up to date")

const notSupported = "not supported by Shoal"

func compatibilityPage(t *testing.T) (path, text string) {
	path = filepath.Join(harness.Root(t), "docs", "compatibility.md")
	page, err := os.ReadFile(path)
	require.NoError(t, err)
	return path, string(page)
}

func TestCompatibilityPageListsEveryCommand(t *testing.T) {
	t.Parallel()
	const header = "| Group | Commands |\n|---|---|\n"
	byGroup := map[string][]string{}
	for name, doc := range commandDocs(harness.StartNode(t)) {
		if !strings.HasSuffix(name, "|help") && !onlyRefuses(doc) {
			group := doc.Field("group").Str
			byGroup[group] = append(byGroup[group], strings.ToUpper(strings.ReplaceAll(name, "|", " ")))
		}
	}
	var want strings.Builder
	for _, group := range slices.Sorted(maps.Keys(byGroup)) {
		slices.Sort(byGroup[group])
		fmt.Fprintf(&want, "| %s | %s |\n", group, strings.Join(byGroup[group], ", "))
	}
	path, page := compatibilityPage(t)
	before, got, found := strings.Cut(page, header)
	require.True(t, found)
	if *rewritePage {
		require.NoError(t, os.WriteFile(path, []byte(before+header+want.String()), 0o644))
		return
	}
	assert.Equal(t, want.String(), got, "run go test ./integration -run CompatibilityPage -rewrite")
}

func TestWhatIsLeftOutSaysSoAndIsListed(t *testing.T) {
	t.Parallel()
	shoal := harness.StartNode(t)
	ours := commandDocs(shoal)
	_, page := compatibilityPage(t)
	_, page, _ = strings.Cut(page, "## Left out")
	page, _, _ = strings.Cut(page, "\n## ")
	for name := range commandDocs(harness.StartNode(t, harness.Redis())) {
		doc, declared := ours[name]
		if declared && !onlyRefuses(doc) || name == "debug" { // Redis declares none of DEBUG's subcommands
			continue
		}
		words := strings.Split(strings.ToUpper(name), "|")
		_, err := shoal.Try(words...)
		require.Error(t, err, name)
		if !declared && !strings.Contains(err.Error(), "unknown subcommand") {
			assert.ErrorContains(t, err, notSupported)
			words = words[:1]
		}
		assert.True(t, strings.Contains(page, "`"+strings.Join(words, " ")+"`"), "%s is not listed as left out", name)
	}
}

func TestNothingListedAsLeftOutExists(t *testing.T) {
	t.Parallel()
	_, page := compatibilityPage(t)
	_, page, _ = strings.Cut(page, "## Left out")
	page, _, _ = strings.Cut(page, "\n## ")
	var listed []string
	for line := range strings.Lines(page) {
		if cells := strings.Split(line, "|"); len(cells) > 2 {
			commands, _, _ := strings.Cut(cells[2], "; the options")
			for _, quoted := range regexp.MustCompile("`([^`]+)`").FindAllStringSubmatch(commands, -1) {
				listed = append(listed, strings.ToLower(strings.ReplaceAll(quoted[1], " ", "|")))
			}
		}
	}
	require.Subset(t, listed, []string{"lolwut", "module"})
	for name, doc := range commandDocs(harness.StartNode(t)) {
		container, _, _ := strings.Cut(name, "|")
		if slices.Contains(listed, name) || slices.Contains(listed, container) {
			assert.True(t, onlyRefuses(doc), "%s exists, and is listed as left out", name)
		}
	}
}
