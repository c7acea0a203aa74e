package route

import (
	"io"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/shoal-cache/shoal/client/internal/pipe"
	"github.com/shoal-cache/shoal/client/internal/resp"
)

func errorReply(text string) pipe.Result {
	return pipe.Result{Reply: resp.Value{Kind: resp.Error, Bytes: []byte(text)}, Sent: true}
}

func TestOnlyWhatWasNotAppliedIsWrittenAgain(t *testing.T) {
	for _, c := range []struct {
		result      pipe.Result
		read, write action
	}{
		{pipe.Result{Sent: true}, deliver, deliver},
		{errorReply("WRONGTYPE no"), deliver, deliver},
		{errorReply("MOVED 16384 h:1"), deliver, deliver},
		{errorReply("MOVED 1 h:1"), moved, moved},
		{errorReply("ASK 1 h:1"), ask, ask},
		{errorReply("TRYAGAIN later"), retry, retry},
		{errorReply("CLUSTERDOWN now"), retry, retry},
		{errorReply("READONLY replica"), retry, retry},
		{errorReply("LOADING data"), retry, retry},
		{errorReply("TIMEOUT perhaps"), retry, unknown},
		{pipe.Result{Err: io.EOF}, retry, retry},
		{pipe.Result{Err: io.EOF, Sent: true}, retry, unknown},
		{pipe.Result{Err: ErrClosed, Sent: true}, reject, unknown},
		{pipe.Result{Err: pipe.Refusal("WRONGPASS no")}, reject, reject},
		{pipe.Result{Err: pipe.Refusal("ERR max number of clients reached")}, retry, retry},
	} {
		assert.Equal(t, c.read, judge(&c.result, false, "a:1").action, "a read after %q, %v", c.result.Reply, c.result.Err)
		assert.Equal(t, c.write, judge(&c.result, true, "a:1").action, "a write after %q, %v", c.result.Reply, c.result.Err)
	}
}

func TestARedirectNamesADialableAddress(t *testing.T) {
	for target, want := range map[string]string{
		"b:2": "b:2", ":2": "a:2", "?:2": "a:2", "::1:2": "[::1]:2", "[::1]:2": "[::1]:2",
	} {
		v := judge(new(errorReply("MOVED 7 "+target)), true, "a:1")
		assert.Equal(t, want, v.addr)
		assert.Equal(t, 7, v.slot)
	}
}
