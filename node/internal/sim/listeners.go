package sim

import (
	"context"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/shoal-cache/shoal/client"
)

const (
	publishPause = 100 * time.Millisecond
	// resubscribeLimit is longer than a client may keep an old map.
	resubscribeLimit = 15 * time.Second
)

// listener is a subscription of the Go client, to a channel on which numbers are published in order.
type listener struct {
	publish string // the command

	mu        sync.Mutex
	published int
	lastGap   int // how many had been published when the latest gap came
	highest   int
	heard     map[int]bool
	// sinceGap has the messages since the latest gap. One that was held up between two nodes may come again after a gap.
	sinceGap map[int]bool
}

// listen subscribes to a channel and a shard channel in the slot of key 0, and publishes on both through its master.
func (l *workload) listen(c *client.Client) {
	channel := fmt.Sprintf("{%s}%d", l.histories[0].key, l.random.Uint64()) // no other round has it
	var listening sync.WaitGroup
	defer listening.Wait()
	for publish, subscribe := range map[string]func(context.Context, ...string) (*client.Subscription, error){"PUBLISH": c.Subscribe, "SPUBLISH": c.SSubscribe} {
		listening.Go(func() {
			sub, err := subscribe(l.ctx, channel)
			if err != nil {
				return // the faults have begun
			}
			defer sub.Close()
			ear := &listener{publish: publish, heard: map[int]bool{}, sinceGap: map[int]bool{}}
			listening.Go(func() {
				for m, err := sub.Receive(context.Background()); err == nil; m, err = sub.Receive(context.Background()) {
					l.fail(ear.hear(m))
				}
			})
			l.publishTo(ear, channel)
		})
	}
}

func (e *listener) hear(m client.Message) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	number, _ := strconv.Atoi(string(m.Payload))
	switch {
	case m.Gap:
		e.lastGap = e.published
		clear(e.sinceGap)
	case e.sinceGap[number]:
		return fmt.Errorf("%w: it heard %s %d twice, with no gap between", ErrClientPromise, e.publish, number)
	default:
		e.heard[number], e.sinceGap[number], e.highest = true, true, max(e.highest, number)
	}
	return nil
}

// publishTo goes on after the round, until a message has shown that the subscription has survived.
func (l *workload) publishTo(e *listener, channel string) {
	var binding []int // the messages that went through no other node than the subscriber's own
	for l.pause(publishPause) {
		if number, byMaster := l.publishNext(e, channel); byMaster && e.publish == "SPUBLISH" {
			binding = append(binding, number)
		}
	}
	last, _ := l.publishNext(e, channel)
	l.fail(l.await(resubscribeLimit, func() error {
		l.publishNext(e, channel)
		return e.check(binding, last)
	}))
}

func (l *workload) publishNext(e *listener, channel string) (number int, byMaster bool) {
	e.mu.Lock()
	e.published++
	number = e.published
	e.mu.Unlock()
	master := l.masterOf(0)
	if master == nil {
		return number, false
	}
	_, err := l.do(master.addr(), e.publish, channel, strconv.Itoa(number))
	return number, err == nil && l.masterOf(0) == master
}

// check wants a message from last on to have been heard, and each binding one to have been heard or followed by a gap.
func (e *listener) check(binding []int, last int) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.highest < last {
		return fmt.Errorf("%w: its subscriber to %s hears nothing any more", ErrClientPromise, e.publish)
	}
	for _, number := range binding {
		if !e.heard[number] && number > e.lastGap {
			return fmt.Errorf("%w: it missed %s %d, and no gap followed", ErrClientPromise, e.publish, number)
		}
	}
	return nil
}
