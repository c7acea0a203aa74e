package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/integration/internal/harness"
)

// TestTutorial follows docs/tutorial.md. It saves each go block under the name that the text
// gives it, runs each command of a console block in a shell, and compares the output.
// Only the ports and /tmp are replaced, by ones of its own.
func TestTutorial(t *testing.T) {
	t.Parallel()
	harness.Tool(t, "redis-cli")
	const nodes = 6
	r := reader{t: t, dir: t.TempDir(), port: harness.Ports(t, 2*nodes+1)}
	r.httpPort = r.port + nodes

	// With an up-to-date binary in place, the page's go install has nothing to link.
	binary, err := os.ReadFile(harness.Binary(t))
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(r.dir, "shoal"), binary, 0o755))

	text, err := os.ReadFile(filepath.Join(harness.Root(t), "docs", "tutorial.md"))
	require.NoError(t, err)
	swaps := []string{"/tmp/", r.dir + "/", ":8000", ":" + strconv.Itoa(r.httpPort)}
	for i := range nodes {
		swaps = append(swaps, strconv.Itoa(7000+i), strconv.Itoa(r.port+i), strconv.Itoa(7500+i), strconv.Itoa(r.httpPort+1+i))
	}
	page := strings.NewReplacer(swaps...).Replace(string(text))

	blocks := fencedBlock.FindAllStringSubmatchIndex(page, -1)
	require.NotEmpty(t, blocks)
	for _, at := range blocks {
		before, language, body := page[:at[0]], page[at[2]:at[3]], page[at[4]:at[5]]
		switch language {
		case "go":
			name := regexp.MustCompile("Save this as `(.+)`:\\s+$").FindStringSubmatch(before)
			require.NotNil(t, name, "a program has no name")
			require.NoError(t, os.WriteFile(name[1], []byte(body), 0o644))
		case "console":
			require.True(t, strings.HasPrefix(body, "$ "), "a block begins with no command:\n%s", body)
			for step := range strings.SplitSeq(body[len("$ "):], "\n$ ") {
				command, shown, _ := strings.Cut(step, "\n")
				r.follow(command, shown)
			}
		default:
			t.Fatalf("nothing checks a block of %q", language)
		}
	}
}

// reader does what the tutorial's reader would.
type reader struct {
	t              *testing.T
	dir            string
	port, httpPort int
}

func (r reader) follow(command, shown string) {
	r.t.Log("$", command)
	switch {
	case command == "shoal dev":
		dev := r.start("exec " + command + " --port " + strconv.Itoa(r.port) + " --http-port " + strconv.Itoa(r.httpPort) + " --proxy-port " + strconv.Itoa(r.httpPort+1))
		r.t.Cleanup(func() { dev.Signal(syscall.SIGINT); dev.Wait() })
		harness.Wait(r.t, command, func() error {
			require.False(r.t, dev.Exited())
			return harness.Unless(strings.Contains(dev.Output(), "Ctrl-C"), "it is not ready")
		})
		require.NoError(r.t, looksLike(shown, dev.Output()))
	case strings.HasSuffix(command, "&"):
		r.start("exec " + strings.TrimSuffix(command, "&"))
	case strings.HasPrefix(command, "shoal "): // it only looks, and is asked again until the cluster has caught up
		harness.Wait(r.t, command, func() error { return r.run(command, shown) })
	default:
		require.NoError(r.t, r.run(command, shown), command)
	}
}

func (r reader) run(command, shown string) error {
	p := r.start(command)
	if code := p.WaitUpTo(10 * harness.WaitLimit); code != 0 { // it may have to compile everything
		return fmt.Errorf("it exited with %d:\n%s", code, p.Output())
	}
	return looksLike(shown, p.Output())
}

func (r reader) start(command string) *harness.Process {
	return harness.Spawn(r.t, "env",
		"GOBIN="+r.dir, "TMPDIR="+r.dir, "PATH="+r.dir+":"+os.Getenv("PATH"),
		"GOFLAGS="+os.Getenv("GOFLAGS")+" -buildvcs=false",
		"FAKETTY=1", // redis-cli prints as it does on a terminal
		"sh", "-c", `cd "$0" && `+command, harness.Root(r.t))
}

// looksLike compares output with what a page shows, but for spacing and blank lines.
// There "..." stands for any part of a line, or on a line of its own for any lines.
func looksLike(shown, output string) error {
	var pattern strings.Builder
	for line := range strings.Lines(squeeze(shown)) {
		if line == "...\n" {
			pattern.WriteString(`(.*\n)*`)
		} else {
			pattern.WriteString(strings.ReplaceAll(regexp.QuoteMeta(line), `\.\.\.`, ".*"))
		}
	}
	same := regexp.MustCompile("^" + pattern.String() + "$").MatchString(squeeze(output))
	return harness.Unless(same, "the page shows:\n%s\nbut it printed:\n%s", shown, output)
}

func squeeze(text string) string {
	var squeezed strings.Builder
	for line := range strings.Lines(text) {
		if words := strings.Fields(line); len(words) > 0 {
			squeezed.WriteString(strings.Join(words, " ") + "\n")
		}
	}
	return squeezed.String()
}
