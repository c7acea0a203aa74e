// Package groupcommit lets work that is ready go before the next entry is cut, so that
// more writes share it. An entry costs as much as several commands, and on a busy
// host that decides the throughput. On an idle one nothing is delayed.
package groupcommit

import (
	"runtime"
	"time"
)

const (
	// A yield that returns sooner than unwanted found nobody waiting for the core.
	unwanted = 10 * time.Microsecond
	// One that takes longer than hogged met a program that keeps the core. Yields
	// then stop for restFactor times as long, which bounds what they cost.
	hogged     = 2 * time.Millisecond
	restFactor = 20
)

// Yielder is for one goroutine. The zero Yielder is ready.
type Yielder struct {
	restUntil time.Time
	poller    poller
}

// Yield returns when the goroutines and processes that were ready have had a turn.
func (y *Yielder) Yield() {
	runtime.Gosched()
	began := time.Now()
	if began.Before(y.restUntil) {
		return
	}
	yieldCore()
	took := time.Since(began)
	if took > hogged {
		y.restUntil = began.Add((1 + restFactor) * took)
	}
	if took > unwanted {
		y.poller.pass() // Gosched alone would not look for the requests that came meanwhile
		runtime.Gosched()
	}
}

// Close releases the Yielder's descriptor.
func (y *Yielder) Close() { y.poller.close() }
