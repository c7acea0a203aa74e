package groupcommit

import (
	"os"
	"runtime"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAPassWakesThoseWithInput(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	r, w, err := os.Pipe()
	require.NoError(t, err)
	defer r.Close()
	defer w.Close()
	raw, err := r.SyscallConn()
	require.NoError(t, err)
	var wakes atomic.Int64
	go func() { _ = raw.Read(func(uintptr) bool { wakes.Add(1); return false }) }()
	for wakes.Load() == 0 {
		runtime.Gosched()
	}

	var p poller
	defer p.close()
	const passes = 1000
	for range passes {
		_, err := w.Write([]byte{0})
		require.NoError(t, err)
		p.pass()
		runtime.Gosched()
	}
	// The scheduler may now and then merge two wakes. With no pass it would merge nearly all.
	require.Greater(t, wakes.Load(), int64(passes/2))
}
