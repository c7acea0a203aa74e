// Package giveway decides when a waiting LEASE.GET is answered early, so that the requests behind
// it on its connection can run. It does no I/O.
//
// A connection's requests run in order. When several callers share one, the very request that
// would end a wait, the holder's LEASE.SET, may lie behind the waiter. So a Lookout reads ahead.
package giveway

import (
	"bytes"
	"context"
	"time"

	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store"
)

const (
	// maxPreview is how much input a Lookout reads. With more behind it, a waiter gives way.
	maxPreview = 1 << 20
	// waitersPause is how long waiters on a holder's connection hold up each other. They all ask
	// again when they have given way, so without it they would spin for as long as the load takes.
	waitersPause = 20 * time.Millisecond
)

// Line numbers a connection's requests, and remembers which of them must not wait. Without that,
// each of a thousand waiters would read ahead to the same LEASE.SET. The zero Line is empty.
type Line struct {
	joined  int64
	hurried int64 // the requests up to this number give way at once
}

// Join counts a request.
func (l *Line) Join() { l.joined++ }

// Lookout watches what comes behind one waiter. One goroutine at a time may show it requests.
type Lookout struct {
	line     *Line
	courtesy store.Courtesy
	last     int64 // the number of the last request that it has let go by
	due      context.Context
	giveWay  context.CancelFunc
	pause    *time.Timer

	parser     protocol.Parser
	unfinished []byte
	previewed  int
}

// Watch returns the Lookout of a waiter, behind which so many requests have joined. It must be
// shown those with See, then all later input with Preview, and then be ended with End.
func (l *Line) Watch(courtesy store.Courtesy, behind int) *Lookout {
	o := &Lookout{line: l, courtesy: courtesy, last: l.joined - int64(behind)}
	o.due, o.giveWay = context.WithCancel(context.Background())
	if o.last <= l.hurried {
		o.giveWay()
	}
	return o
}

// Due is closed once the waiter should give way. That of a nil Lookout never is.
func (o *Lookout) Due() <-chan struct{} {
	if o == nil {
		return nil
	}
	return o.due.Done()
}

// IsDue reports whether Due is closed.
func (o *Lookout) IsDue() bool { return o.due.Err() != nil }

// See takes the next request. An entry node's order may have no arguments.
func (o *Lookout) See(args [][]byte) {
	if o.IsDue() {
		return
	}
	isWaiter := len(args) > 0 && bytes.EqualFold(args[0], []byte("lease.get"))
	usesToken := len(args) > 0 && !isWaiter && isLeaseCommand(args[0])
	holds := o.courtesy == store.AsHolder
	if o.courtesy == store.ToAll || usesToken || holds && !isWaiter {
		o.giveWay()
		return
	}
	if o.last++; holds && o.pause == nil {
		o.pause = time.AfterFunc(waitersPause, o.giveWay)
	}
}

func isLeaseCommand(name []byte) bool {
	const family = "lease."
	return len(name) > len(family) && bytes.EqualFold(name[:len(family)], []byte(family))
}

// Preview takes input that has not been parsed, in parts of any length.
func (o *Lookout) Preview(input []byte) {
	if o.IsDue() {
		return
	}
	input = input[:min(len(input), maxPreview-o.previewed)]
	o.previewed += len(input)
	o.unfinished = append(o.unfinished, input...)
	var scratch [8][]byte
	for !o.IsDue() {
		args, n, err := o.parser.Next(o.unfinished, scratch[:])
		switch {
		case err != nil, n == 0 && o.previewed == maxPreview:
			o.giveWay()
		case n == 0:
			return
		case len(args) > 0:
			o.See(args)
		}
		o.unfinished = o.unfinished[n:]
	}
}

// End hurries the waiters that the Lookout has let go by, if its own was to give way.
func (o *Lookout) End() {
	if o.pause != nil {
		o.pause.Stop()
	}
	if o.IsDue() {
		o.line.hurried = max(o.line.hurried, o.last)
	}
}
