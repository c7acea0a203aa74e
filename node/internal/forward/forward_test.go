package forward

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store"
)

func TestScannerFindsTheEndsHoweverTheBytesArrive(t *testing.T) {
	messages := []string{
		"+OK\r\n", "_\r\n", "$-1\r\n", "*-1\r\n", "*0\r\n", "$0\r\n\r\n", "$6\r\n\r\n*2\r\n\r\n", "=8\r\ntxt:a\r\nb\r\n", "?MOVED 1 a:1\r\n",
		"*3\r\n:1\r\n*2\r\n$-1\r\n*0\r\n-ERR no\r\n", "%2\r\n+a\r\n~1\r\n#t\r\n+b\r\n,1.5\r\n", ">2\r\n$10\r\ninvalidate\r\n_\r\n",
	}
	all := []byte(strings.Join(messages, ""))
	for step := 1; step <= len(all); step++ {
		var scanner Scanner
		var got []string
		for read, arrived := 0, 0; read < len(all); {
			if n := scanner.Next(all[read:arrived]); n > 0 {
				got, read = append(got, string(all[read:read+n])), read+n
				continue
			}
			require.Less(t, arrived, len(all), "stuck after %q", got)
			arrived = min(arrived+step, len(all))
		}
		require.Equal(t, messages, got, "in steps of %d", step)
	}
}

func TestOnlyARefusalSaysNotApplied(t *testing.T) {
	var forged, refused protocol.Writer
	forged.Error("?TRYAGAIN\r\n?TRYAGAIN")
	_, ok := Refusal(forged.Buf)
	assert.False(t, ok)
	Refuse(&refused, "TRYAGAIN later")
	text, ok := Refusal(refused.Buf)
	assert.True(t, ok)
	assert.Equal(t, "TRYAGAIN later", text)
}

func TestBlockedIsToldFromAnInvalidation(t *testing.T) {
	var out protocol.Writer
	sent := Blocked{Timeout: time.Second, GivesWay: store.ToAll, Args: [][]byte{[]byte("BLPOP"), {}, []byte("1")}}
	sent.Write(&out)
	require.True(t, IsPush(out.Buf))
	got, ok := ParseBlocked(out.Buf)
	assert.True(t, ok)
	assert.Equal(t, sent, got)
	_, ok = ParseBlocked([]byte(">2\r\n$10\r\ninvalidate\r\n*1\r\n$7\r\nblocked\r\n"))
	assert.False(t, ok)
}
