// Package sim runs whole clusters in virtual time, on a simulated network and disk, and
// checks the promises of docs/guarantees.md while it puts them through a schedule of faults.
//
// The nodes are the real ones, from node.Start. The Raft library's goroutines race with
// each other, so two runs of one schedule are alike but not the same.
package sim

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// The ways in which a run can break a promise.
var (
	ErrNotLinearizable = errors.New("promise 1 or 2: a write was lost, or an old value came back")
	ErrReordered       = errors.New("a pipeline's commands on one key took effect out of order")
	ErrUntruthful      = errors.New("promise 3: an error did not tell the truth")
	ErrTwoOwners       = errors.New("promise 4: two nodes serve one slot")
	ErrBystanderHurt   = errors.New("promise 4: a shard was stopped by the trouble of another")
	ErrNotSafe         = errors.New("promise 5: a cluster that called itself safe did not survive")
	ErrNotHealed       = errors.New("promise 5: the cluster did not heal")
	ErrFalseEvent      = errors.New("the event log tells of a loss that cannot have happened")
	ErrStaleLoad       = errors.New("a caller got a value that was loaded before a Del or an Invalidate")
	ErrLoadStuck       = errors.New("a caller of GetOrLoad waits for good")
	ErrClientPromise   = errors.New("the Go client broke a promise")
	ErrExited          = errors.New("promise 5: a node stopped by itself")
)

// Options configures a run.
type Options struct {
	// Seed decides the clients' commands, the network's delays, and what a power cut loses.
	Seed uint64
	// Defect is a platform.Defect or a simdisk.Defect that every node has.
	Defect   string
	LogLevel slog.Level
}

// Result is how a run went.
type Result struct {
	Breach error // the first, which ended the run
	Log    string
	// Rounds counts those that were begun, and Excused those in which the guarantees allowed a loss.
	Rounds, Excused int
	Commands        int // that were acknowledged
	Virtual         time.Duration
}

// Run forms the schedule's cluster and plays its rounds.
func Run(t *testing.T, s Schedule, opts Options) Result {
	var rounds, excused, commands int
	result := simulate(t, s.Layout, opts, func(w *world) {
		histories := newHistories()
		for ; rounds < len(s.Rounds) && w.failure() == nil; rounds++ {
			w.log.Info(fmt.Sprint("ROUND ", rounds+1))
			played := histories
			histories = w.play(s.Rounds[rounds], played)
			for _, h := range played {
				commands += len(h.operations) - h.unknown
			}
			if len(w.round.mayForget) > 0 || w.round.mayGoBack {
				excused++
			}
		}
		w.checkEvents(excused > 0)
	})
	result.Rounds, result.Excused, result.Commands = rounds, excused, commands
	return result
}

// simulate forms a cluster in a bubble of its own, and has script use it.
func simulate(t *testing.T, layout Layout, opts Options, script func(*world)) (result Result) {
	// A sync.Pool must not hand a channel of an earlier bubble to this one. Two collections empty every pool.
	runtime.GC()
	runtime.GC()
	// If the Raft library shuts down between committing an entry and applying it, it never answers whoever
	// waits for that entry. That breaks no promise, but synctest panics over the goroutine that is left.
	defer func() {
		if r := recover(); r != nil && !strings.Contains(fmt.Sprint(r), "main bubble goroutine has exited") {
			panic(r)
		}
	}()
	synctest.Test(t, func(*testing.T) {
		var log bytes.Buffer // the handler writes to it under its own mutex
		w := newWorld(layout, opts, &log)
		stop := make(chan struct{})
		w.background.Go(func() { w.watchOwners(stop) })
		defer func() {
			result.Breach, result.Virtual = w.failure(), time.Since(w.began)
			close(stop)
			for _, m := range w.machines() {
				m.kill()
			}
			w.background.Wait()
			time.Sleep(time.Minute) // for the last timers
			result.Log = log.String()
		}()
		if w.form(); w.failure() == nil {
			script(w)
		}
	})
	return result
}

// form starts the nodes at about the same time, and waits for them to become the cluster of the layout.
func (w *world) form() {
	spread := []time.Duration{time.Millisecond, 20 * time.Millisecond, time.Second}[w.random.IntN(3)]
	for _, m := range w.machines() {
		time.AfterFunc(time.Duration(w.random.Int64N(int64(spread))), m.start)
	}
	w.awaitAll(w.checkHealed, w.checkFormed, w.checkPlaced, w.checkAgreed)
	w.checkBallast(true)
	w.checkCargo(true)
	w.checkLibraries(nil, true)
}
