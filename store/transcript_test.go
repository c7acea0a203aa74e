package store_test

import (
	"flag"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/slots"
	"github.com/shoal-cache/shoal/store"
)

var rewrite = flag.Bool("rewrite", false, "replace the replies in testdata with those that the store gives")

// TestTranscripts runs each file in testdata. A line is "COMMAND => reply", a
// comment, "advance MILLISECONDS" or "resp 2|3". After every command a replica
// must hold what the master does, and at the end so must a copy.
func TestTranscripts(t *testing.T) {
	paths, err := filepath.Glob("testdata/*.txt")
	require.NoError(t, err)
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			t.Parallel()
			text, err := os.ReadFile(path)
			require.NoError(t, err)
			lines := strings.Split(string(text), "\n")
			runTranscript(t, lines)
			if *rewrite {
				require.NoError(t, os.WriteFile(path, []byte(strings.Join(lines, "\n")), 0o644))
			}
		})
	}
}

func runTranscript(t *testing.T, lines []string) {
	log, applied := new(journal), 0
	master, replica := newStore(t, store.Options{}), newStore(t, store.Options{})
	c := connect(t, master, log)
	for i, line := range lines {
		switch word, value, _ := strings.Cut(line, " "); word {
		case "", "#":
		case "advance":
			millis, err := strconv.ParseInt(value, 10, 64)
			require.NoError(t, err)
			c.env.Now += millis
		case "resp":
			c.out.Resp3 = value == "3"
		default:
			command, _, _ := strings.Cut(line, " => ")
			reply := c.do("%s", command)
			if c.result.Block != nil && reply == "" {
				reply = "(blocks)"
			}
			if lines[i] = command + " => " + reply; !*rewrite {
				assert.Equal(t, line, lines[i], "line %d", i+1)
			}
			applied = log.feed(t, replica, applied)
			require.Equal(t, master.Digest(0), replica.Digest(0), "the replica differs after line %d: %s", i+1, line)
		}
	}
	copied := newStore(t, store.Options{})
	for slot := range slots.Count {
		image, appliedSeq := master.DumpSlot(slot, nil)
		require.NoError(t, copied.LoadSlot(slot, image, appliedSeq))
	}
	assert.Equal(t, master.Digest(0), copied.Digest(0), "a copy differs")
}
