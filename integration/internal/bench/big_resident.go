package main

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/shoal-cache/shoal/integration/internal/harness"
)

// releaserSource joins the server's main package, and does nothing until SIGUSR2. Go then gives
// back its garbage at once, which on an idle node it would do only after some minutes.
const releaserSource = `package main

import (
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"
)

func init() {
	asked := make(chan os.Signal, 1)
	signal.Notify(asked, syscall.SIGUSR2)
	go func() {
		for range asked {
			debug.FreeOSMemory()
			println("` + released + `")
		}
	}()
}
`

const released = "bench: garbage released"

// restingShoal returns the option that starts a Shoal on which atRest works.
func restingShoal(t harness.T) harness.Option {
	return harness.UseBinary(harness.PatchedBinary(t, harness.Patch{File: "cmd/shoal/releaser.go", New: releaserSource}))
}

// atRest returns a node's resident size once it has stopped changing. Garbage is given back
// first, since later work could reuse it and so seem to need nothing.
func atRest(t harness.T, n *harness.Node) int64 {
	const pause, mostPauses = 200 * time.Millisecond, 30
	n.Do("MEMORY", "PURGE")
	if !n.IsRedis() {
		before := strings.Count(n.Log(), released)
		harness.Must(t, syscall.Kill(n.PID(), syscall.SIGUSR2))
		harness.Wait(t, "a garbage collection", func() error {
			return harness.Unless(strings.Count(n.Log(), released) > before, "it has not ended")
		})
	}
	size := n.RSS()
	for range mostPauses {
		time.Sleep(pause)
		before := size
		if size = n.RSS(); max(size-before, before-size) < megabyte {
			break
		}
	}
	return size
}

// watchPeak follows a node's resident size until stop is called, which returns the highest.
// The kernel keeps the peak of the process itself. Only a forked child has to be sampled.
func watchPeak(t harness.T, n *harness.Node) (stop func() int64) {
	n.ResetPeakRSS()
	pid, stopping, sampled := n.PID(), make(chan struct{}), make(chan int64, 1)
	_, err := os.Stat(childrenFile(pid))
	harness.Must(t, err)
	go func() {
		var peak int64
		for {
			began := time.Now()
			peak = max(peak, sizeWithChildren(pid))
			select {
			case <-stopping:
				sampled <- peak
				return
			case <-time.After(min(20*time.Millisecond+20*time.Since(began), 500*time.Millisecond)): // a large child is slow to sample
			}
		}
	}()
	end := sync.OnceFunc(func() { close(stopping) })
	t.Cleanup(end)
	return func() int64 {
		end()
		return max(<-sampled, n.PeakRSS())
	}
}

func childrenFile(pid int) string { return fmt.Sprintf("/proc/%d/task/%[1]d/children", pid) }

// sizeWithChildren returns a process's resident size, plus the pages that its children do not share with it.
func sizeWithChildren(pid int) int64 {
	size := procBytes(fmt.Sprintf("/proc/%d/status", pid), "VmRSS")
	children, _ := os.ReadFile(childrenFile(pid))
	for child := range strings.FieldsSeq(string(children)) {
		size += procBytes("/proc/"+child+"/smaps_rollup", "Private_Dirty")
	}
	return size
}

// procBytes returns a size from a file under /proc, or 0 if the process has ended.
func procBytes(path, field string) int64 {
	text, _ := os.ReadFile(path)
	var kb int64
	_, _ = fmt.Sscan(harness.Fields(string(text))[field], &kb)
	return kb << 10
}

func megabytes(bytes int64) float64 { return float64(bytes) / megabyte }
