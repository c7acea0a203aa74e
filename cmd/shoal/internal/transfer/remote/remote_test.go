package remote

import (
	"bufio"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/slots"
)

func TestParseURL(t *testing.T) {
	for url, want := range map[string]Endpoint{
		"redis://host":               {Addr: "host:6379"},
		"REDIS://[::1]:7000/0":       {Addr: "[::1]:7000"},
		"redis://:p%2Fw@host:1/":     {Addr: "host:1", Password: "p/w"},
		"redis://secret@host":        {Addr: "host:6379", Password: "secret"},
		"redis://user:se:cr@et@host": {Addr: "host:6379", User: "user", Password: "se:cr@et"},
	} {
		got, err := ParseURL(url)
		require.NoError(t, err, url)
		assert.Equal(t, want, got)
		assert.Equal(t, want.Addr, fmt.Sprint(got))
	}
	for _, url := range []string{"redis://:secret/x@host", "redis://u:12#secret@host", "redis://u:12?secret@host", "redis://:secret%@host", "secret://host", "redis://host/secret", "redis://u:secret", "redis://"} {
		_, err := ParseURL(url)
		require.Error(t, err, url)
		assert.NotContains(t, err.Error(), "secret")
	}
}

func TestParseNodes(t *testing.T) {
	const nodes = "b 10.0.0.2:7000@17000,two master - 0 0 2 connected 100-16383 [5-<-a]\n" +
		"a :7000@17000 myself,master - 0 0 1 connected 0-98 99\n" +
		"c ::1:7002@17002 slave a 0 0 1 connected\n" +
		"d :0@0 master,noaddr - 0 0 1 disconnected\n"
	l, err := parseNodes(nodes, "seed:7000", false)
	require.NoError(t, err)
	assert.Equal(t, []string{"10.0.0.2:7000", "seed:7000", "[::1]:7002"}, l.Nodes)
	assert.Equal(t, []string{"seed:7000", "10.0.0.2:7000"}, []string{l.Owner(99), l.Owner(100)})
	assert.True(t, l.Whole() && l.Moving)

	named, err := parseNodes(nodes, "seed:7000", true)
	require.NoError(t, err)
	assert.Equal(t, "two:7000", named.Owner(100))
	assert.True(t, named.SameShards(l))
	assert.False(t, standalone("x").SameShards(l))

	_, err = parseNodes("a :7000@1 master - 0 0 1 connected 0-16384\n", "seed:7000", false)
	assert.ErrorIs(t, err, ErrProtocol)
}

func TestKeyIn(t *testing.T) {
	for slot := range slots.Count {
		require.Equal(t, slot, slots.Of(KeyIn(slot)))
	}
}

func FuzzReadReply(f *testing.F) {
	for _, seed := range []string{"+OK\r\n", "*2\r\n:1\r\n$-1\r\n", "$3\r\nabc\r\n", "*99999999999\r\n", "HTTP/1.1 400\r\n", strings.Repeat("*1\r\n", 99)} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, wire string) {
		if reply, err := ReadReply(bufio.NewReader(strings.NewReader(wire))); err == nil {
			assert.Less(t, len(reply.Text)+len(reply.Elems), len(wire))
		}
	})
}
