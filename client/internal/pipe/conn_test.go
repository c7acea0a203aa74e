package pipe

import (
	"context"
	"fmt"
	"io"
	"net"
	"strconv"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/client/internal/resp"
)

// open connects, once dial is closed, to a server that answers each command with
// a push and then the command's name, and hangs up on "quit".
func open(t *testing.T, dial <-chan struct{}, onPush func(resp.Value)) *Conn {
	ours, theirs := net.Pipe()
	go func() {
		defer theirs.Close()
		for in := resp.NewReader(theirs); ; {
			command, err := in.Read()
			name := command.At(0).String()
			if err != nil || name == "quit" {
				return
			}
			fmt.Fprintf(theirs, ">1\r\n+%s\r\n+%[1]s\r\n", name)
		}
	}()
	conn := Open("", Config{OnPush: onPush, Dial: func(context.Context, string) (net.Conn, error) {
		<-dial
		return ours, nil
	}})
	t.Cleanup(func() { conn.Close(io.EOF); <-conn.Ended() })
	return conn
}

func TestEachCallerGetsItsOwnReplyAfterThePushBeforeIt(t *testing.T) {
	var pushed sync.Map
	dial := make(chan struct{})
	close(dial)
	conn := open(t, dial, func(push resp.Value) { pushed.Store(push.At(0).String(), true) })
	var callers sync.WaitGroup
	for i := range 200 {
		callers.Go(func() {
			name := strconv.Itoa(i)
			result := conn.Do(t.Context(), resp.Command("prefix"), resp.Command(name))
			assert.Equal(t, name, result.Reply.String())
			assert.True(t, result.PrefixOK)
			_, seen := pushed.Load(name)
			assert.True(t, seen)
		})
	}
	callers.Wait()
}

func TestSentTellsTheTruth(t *testing.T) {
	dial := make(chan struct{})
	conn := open(t, dial, nil)
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	assert.Equal(t, Result{Err: context.Canceled}, conn.Do(cancelled, nil, resp.Command("quit")))
	close(dial)
	require.Equal(t, "alive", conn.Do(t.Context(), nil, resp.Command("alive")).Reply.String(), "the withdrawn command never left")

	assert.Equal(t, Result{Err: io.EOF, Sent: true}, conn.Do(t.Context(), nil, resp.Command("quit")))
	assert.Equal(t, Result{Err: io.EOF}, conn.Do(t.Context(), nil, resp.Command("late")))
}
