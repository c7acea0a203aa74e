package proxy

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/shoal-cache/shoal/node/internal/forward"
)

// Each call is a verb, a key in slot 0 (or * for several, or "far" in slot 1), and what has come of it.
func TestKeepOrder(t *testing.T) {
	for before, after := range map[string]string{
		"GET k unsent, SET k TIMEOUT, GET k unsent":   "TRYAGAIN TIMEOUT unsent",
		"GET k unsent, SET j TIMEOUT":                 "unsent TIMEOUT",
		"GET k unsent, SET * TIMEOUT":                 "TRYAGAIN TIMEOUT",
		"GET * unsent, SET j OK":                      "TRYAGAIN OK",
		"SET k unsent, SET k OK":                      "TRYAGAIN OK",
		"SET k OK, SET k unsent, SET k unsent":        "OK unsent unsent",
		"GET k OK, SET k unsent, GET k OK":            "OK unsent unsent",
		"SET k unsent, GET k OK, SET k OK":            "TRYAGAIN TRYAGAIN OK",
		"SET * unsent, SET far OK, GET far OK":        "unsent OK OK",
		"SET k unsent, SET k CLUSTERDOWN, GET k OK":   "unsent CLUSTERDOWN unsent",
		"SET k unsent, SET k unsent, SET far TIMEOUT": "unsent unsent TIMEOUT",
	} {
		var calls []call
		for text := range strings.SplitSeq(before, ", ") {
			words := strings.Fields(text)
			c := call{writes: words[0] == "SET"}
			if words[1] != "*" {
				c.onlyKey = []byte(words[1])
			}
			if words[1] == "far" {
				c.slot = 1
			}
			switch words[2] {
			case "OK":
				c.reply, c.answeredBy = []byte("+OK\r\n"), new(upstream)
			case "TIMEOUT":
				c.fail(errUnknownFate)
			case "CLUSTERDOWN":
				c.fail(errNoMaster)
			}
			calls = append(calls, c)
		}
		keepOrder(calls)
		var got []string
		for _, c := range calls {
			if c.unsent() {
				got = append(got, "unsent")
			} else {
				got = append(got, strings.Fields(string(forward.Line(c.reply)))[0])
			}
		}
		assert.Equal(t, after, strings.Join(got, " "), before)
	}
}

func TestAWriteThatFailedInPartSaysTimeout(t *testing.T) {
	const ok, down, unknown = "+OK\r\n", "-CLUSTERDOWN no master\r\n", "-TIMEOUT lost\r\n"
	failure := func(writes bool, replies ...string) string { return string(failureOf(words(replies...), writes)) }
	assert.Empty(t, failure(true, ok, ok))
	assert.Equal(t, down, failure(true, down, down))
	assert.Equal(t, down, failure(false, ok, down))
	assert.Equal(t, "-"+errPartly+"CLUSTERDOWN no master\r\n", failure(true, ok, down))
	assert.Equal(t, "-"+errPartly+"CLUSTERDOWN no master\r\n", failure(true, down, unknown))
}

func TestKeyspacesAddUp(t *testing.T) {
	got := mergeKeyspaces([]string{
		"# Keyspace\r\ndb0:keys=5,expires=1,avg_ttl=100\r\ndb10:keys=1,expires=0,avg_ttl=0\r\n",
		"txt:# Keyspace\r\ndb0:keys=7,expires=3,avg_ttl=500\r\ndb2:keys=2,expires=0,avg_ttl=0\r\n",
	})
	assert.Equal(t, "db0:keys=12,expires=4,avg_ttl=400\r\ndb2:keys=2,expires=0,avg_ttl=0\r\ndb10:keys=1,expires=0,avg_ttl=0\r\n", got)
}
