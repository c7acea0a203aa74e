// Package harness runs Shoal and Redis as real processes, for tests and benchmarks:
//
//	c := harness.StartCluster(t, 3, 1)
//	c.MasterOf("k").Kill()
//	c.Do("GET", "k")
//
// Invariants:
//   - All traffic stays on loopback, on ports that no other run of the harness holds.
//   - No process outlives its test, nor, on Linux, the program that started it.
//   - A node that exits unasked, panics or reports a data race fails its test.
//   - The harness imports nothing of the product, so it cannot share a bug with it.
package harness

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// WaitLimit bounds every wait. It is far above any promised time: tests assert outcomes,
// and benchmarks measure times.
const WaitLimit = 30 * time.Second

const pollInterval = 10 * time.Millisecond

// T is the part of testing.TB that the harness needs. Run provides one outside tests.
type T interface {
	Helper()
	Logf(format string, args ...any)
	Errorf(format string, args ...any)
	Fatalf(format string, args ...any)
	Skipf(format string, args ...any)
	FailNow()
	Failed() bool
	Cleanup(func())
	TempDir() string
}

// Wait polls check until it returns nil, and fails with its last error after WaitLimit,
// not counting the time for which the machine stalled.
func Wait(t T, what string, check func() error) {
	t.Helper()
	WaitUpTo(t, WaitLimit, what, check)
}

// WaitUpTo is Wait for work that may take longer than WaitLimit.
func WaitUpTo(t T, limit time.Duration, what string, check func() error) {
	t.Helper()
	watch := startStopwatch()
	for {
		err := check()
		if err == nil {
			return
		}
		waited := watch.running()
		if waited > limit {
			t.Fatalf("waited %v for %s: %v", limit, what, err)
		}
		time.Sleep(pollInterval + waited/50)
	}
}

// Unless turns a condition into a check for Wait: nil if ok, else the described error.
func Unless(ok bool, format string, args ...any) error {
	if ok {
		return nil
	}
	return fmt.Errorf(format, args...)
}

// Must fails t if err is not nil.
func Must(t T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// Tool returns the path of a program such as redis-cli. If it is not on PATH the test
// is skipped, or fails when CI is set.
func Tool(t T, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil && os.Getenv("CI") != "" {
		t.Fatalf("%s is not on PATH, and CI must not skip tests", name)
	}
	if err != nil {
		t.Skipf("%s is not on PATH", name)
	}
	return path
}

// NeedLinux skips a test on other systems.
func NeedLinux(t T, reason string) {
	t.Helper()
	if runtime.GOOS != "linux" {
		t.Skipf("needs Linux for %s", reason)
	}
}

// Run calls f with a T that reports to standard error, and then cleans up after it.
// With no test to skip, a skip is a failure.
func Run(f func(T)) error {
	r := &runner{}
	r.call(func() { f(r) })
	for _, cleanup := range slices.Backward(r.cleanups) {
		r.call(cleanup)
	}
	if r.Failed() {
		return errors.New("failed for the reasons above")
	}
	return nil
}

type runner struct {
	failed   atomic.Bool
	mu       sync.Mutex
	cleanups []func()
}

// call gives f a goroutine for FailNow to end.
func (r *runner) call(f func()) {
	var wg sync.WaitGroup
	wg.Go(f)
	wg.Wait()
}

func (r *runner) Helper()      {}
func (r *runner) Failed() bool { return r.failed.Load() }

func (r *runner) Logf(format string, args ...any) {
	fmt.Fprintf(os.Stderr, format+"\n", args...)
}

func (r *runner) Errorf(format string, args ...any) {
	r.failed.Store(true)
	r.Logf(format, args...)
}

func (r *runner) Fatalf(format string, args ...any) {
	r.Logf(format, args...)
	r.FailNow()
}

func (r *runner) Skipf(format string, args ...any) { r.Fatalf(format, args...) }

func (r *runner) FailNow() {
	r.failed.Store(true)
	runtime.Goexit()
}

func (r *runner) Cleanup(f func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.cleanups = append(r.cleanups, f)
}

func (r *runner) TempDir() string {
	dir, err := os.MkdirTemp("", "shoal-")
	Must(r, err)
	r.Cleanup(func() { Must(r, os.RemoveAll(dir)) })
	return dir
}
