package sim

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/shoal-cache/shoal/client"
)

// withGoClient runs use with a client whose Timeout is the default 5 s.
func (w *world) withGoClient(use func(*client.Client)) {
	c, err := w.newGoClient(client.Options{})
	if w.fail(err); err == nil {
		defer c.Close()
		use(c)
	}
}

// crash kills the master of a slot, and returns when the shard has healed.
func (w *world) crash(slot int) {
	master := w.ownerOf(slot)
	master.kill()
	w.ownerOf(slot)
	master.release()
	w.awaitAll(w.checkHealed)
}

func TestAScanMissesNoKeyWhateverBefallsItsSlot(t *testing.T) {
	long(t)
	const keys = 2500 // in one slot, which so takes several steps
	scenario(t, threeHosts, func(w *world) {
		w.withGoClient(func(c *client.Client) {
			ctx, values := context.Background(), map[string][]byte{}
			for i := range keys {
				values["{"+keyNames()[slotOfB]+"}"+strconv.Itoa(i)] = nil
			}
			assert.NoError(t, c.MSet(ctx, values, 0))
			scan := func(what string, atFirstKey func()) {
				seen := map[string]bool{}
				for key, err := range c.Scan(ctx, "{*") {
					if assert.NoError(t, err, what); len(seen) == 0 {
						atFirstKey()
					}
					seen[key] = true
				}
				assert.Equal(t, keys, len(seen), what)
			}
			away := func() *machine { // the owner alternates between A and C
				if w.ownerOf(slotOfB) == w.ownerOf(slotOfA) {
					return w.ownerOf(slotOfC)
				}
				return w.ownerOf(slotOfA)
			}
			for _, stage := range []string{"copied", "frozen", "deciding", "accepted", "redirecting"} {
				target := away()
				time.AfterFunc(timeout/2, w.holdMoveAt(stage, func() { target.importRanges(slotOfB, slotOfB) }))
				scan("a move is held at "+stage, func() {})
				target.awaitSlot(slotOfB)
				time.Sleep(timeout)
			}
			scan("it moves", func() { away().fetch(slotOfB) })
			scan("it moves and returns", func() { away().fetch(slotOfB); away().fetch(slotOfB) })
			scan("its master dies", func() { w.crash(slotOfB) })
			scan("its master restarts, and leads again", func() { w.crash(slotOfB); w.crash(slotOfB) })
		})
	})
}

func TestWaitingIsNotFailing(t *testing.T) {
	long(t)
	const apart = 5500 * time.Millisecond
	tag := "{" + keyNames()[slotOfB] + "}"
	scenario(t, threeHosts, func(w *world) {
		ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
		defer cancel()
		w.withGoClient(func(c *client.Client) {
			var callers sync.WaitGroup
			defer callers.Wait()
			wait := func(command ...string) {
				callers.Go(func() {
					reply, err := c.Do(ctx, command...)
					assert.NoError(t, err, command[0])
					assert.False(t, reply.IsNull())
				})
			}
			wait("BLPOP", tag+"list", "0")
			wait("XREAD", "BLOCK", "0", "STREAMS", tag+"stream", "0")
			// Each move voids the lease, and makes a loader of one waiter. The last waits through both.
			loaded := make(chan struct{})
			for range 4 {
				callers.Go(func() {
					w.withGoClient(func(c *client.Client) {
						_, err := c.GetOrLoad(ctx, tag+"page", 0, func(context.Context) ([]byte, error) { <-loaded; return nil, nil })
						assert.NoError(t, err, "GetOrLoad")
					})
				})
			}
			for _, slot := range []int{slotOfA, slotOfC} {
				time.Sleep(apart)
				w.ownerOf(slot).fetch(slotOfB)
			}
			time.Sleep(timeout)
			close(loaded)
			w.mustDo(slotOfB, "RPUSH", tag+"list", "v")

			// A pop whose master dies may have been applied. A read goes on waiting.
			for range 2 {
				time.Sleep(apart)
				w.crash(slotOfB)
			}
			w.mustDo(slotOfB, "XADD", tag+"stream", "*", "f", "v")
		})
	})
}

func TestAWaiterGivesUpOnAShardThatStaysSilent(t *testing.T) {
	scenario(t, threeLoneMasters, func(w *world) {
		w.withGoClient(func(c *client.Client) {
			master := w.ownerOf(slotOfB)
			time.AfterFunc(time.Second, func() { kinds["freeze"].begin(w, aimed{nodes: []*machine{master}}) })
			ctx, cancel := context.WithTimeout(context.Background(), 20*time.Second)
			defer cancel()
			_, err := c.Do(ctx, "XREAD", "BLOCK", "0", "STREAMS", keyNames()[slotOfB], "0")
			assert.ErrorIs(t, err, client.ErrUnavailable)
		})
	})
}

func TestDelAndUnlockOutliveAMasterThatFallsSilent(t *testing.T) {
	ctx, key := context.Background(), keyNames()[slotOfB]
	scenario(t, threeHosts, func(w *world) {
		w.withGoClient(func(c *client.Client) {
			lock, err := c.TryLock(ctx, "{"+key+"}lock", time.Hour)
			if w.fail(errors.Join(err, c.Set(ctx, key, nil, 0))); err != nil {
				return
			}
			kinds["freeze"].begin(w, aimed{nodes: []*machine{w.ownerOf(slotOfB)}})
			unlocked := make(chan error)
			go func() { unlocked <- lock.Unlock(ctx) }()
			_, err = c.Del(ctx, key)
			assert.NoError(t, err)
			assert.NoError(t, <-unlocked)
			assert.Equal(t, "0", w.mustDo(slotOfB, "EXISTS", key, "{"+key+"}lock"))
		})
	})
}

func TestAChannelHasAGapWhenAnotherNodeIsCutOff(t *testing.T) {
	scenario(t, threeHosts, func(w *world) {
		w.withGoClient(func(c *client.Client) {
			ctx, cancel := context.WithTimeout(context.Background(), resubscribeLimit)
			defer cancel()
			channel := keyNames()[slotOfA]
			sub, err := c.Subscribe(ctx, channel)
			if w.fail(err); err != nil {
				return
			}
			defer sub.Close()
			kinds["freeze"].begin(w, aimed{nodes: []*machine{w.ownerOf(slotOfB)}})
			m, err := sub.Receive(ctx)
			assert.NoError(t, err)
			assert.Equal(t, client.Message{Channel: channel, Gap: true}, m)
		})
	})
}
