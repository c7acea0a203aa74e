package sim

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/shoal-cache/shoal/client"
)

// This file checks the promises of docs/stampede.md. A value is the version that its key had in
// the source when the load began. Callers load batches that overlap, with drawn options.

const (
	loadPause   = 300 * time.Millisecond
	longestLoad = 200 * time.Millisecond
	loadedTTL   = time.Second
	loadedGrace = 2 * time.Second
	// stuckAfter is how long a call may go on once the cluster has healed.
	stuckAfter = 30 * time.Second
)

var errSource = errors.New("the source failed")

// shelf is keys that are all loaded under one tag, or under none.
type shelf struct {
	tag  string
	keys []string

	mu      sync.Mutex
	version map[string]int
	// dropped is the version of each key that an acknowledged Del or Invalidate has followed.
	dropped map[string]int
}

// newShelf has keys of its own, since an earlier round may have been allowed to go back.
func (l *workload) newShelf(tag string) *shelf {
	s := &shelf{tag: tag, version: map[string]int{}, dropped: map[string]int{}}
	for key := range keyCount {
		s.keys = append(s.keys, fmt.Sprintf("{%s}%s@%s", keyNames()[keySlot(key)], tag, l.clock(time.Now())))
	}
	return s
}

func (s *shelf) snapshot(of map[string]int, keys []string) map[string]int {
	s.mu.Lock()
	defer s.mu.Unlock()
	picked := map[string]int{}
	for _, key := range keys {
		picked[key] = of[key]
	}
	return picked
}

// useLoaders has two clients load and change the source, and closes a third under its waiters.
func (l *workload) useLoaders() {
	var clients [3]*client.Client
	for i := range clients {
		var err error
		if clients[i], err = l.goClient(); err != nil {
			l.fail(err)
			return
		}
		defer clients[i].Close()
	}
	shelves := []*shelf{l.newShelf(""), l.newShelf("tag" + strconv.Itoa(l.random.IntN(keyCount)))}
	draw := func() *shelf { return shelves[l.random.IntN(len(shelves))] }

	var callers sync.WaitGroup
	for i := range 3 {
		callers.Go(func() {
			for l.pause(loadPause) {
				l.loadSome(clients[i%2], draw())
			}
		})
	}
	callers.Go(func() {
		for l.pause(loadPause) {
			l.changeSource(clients[l.random.IntN(2)], draw())
		}
	})
	callers.Go(func() { l.closeUnderWaiters(clients[2]) })

	<-l.ctx.Done()
	if !endsWithin(&callers, stuckAfter) {
		l.fail(fmt.Errorf("%w: %v after the cluster healed", ErrLoadStuck, stuckAfter))
	}
}

func endsWithin(group *sync.WaitGroup, limit time.Duration) bool {
	ended := make(chan struct{})
	go func() { group.Wait(); close(ended) }()
	select {
	case <-ended:
		return true
	case <-time.After(limit):
		return false
	}
}

func (l *workload) loadSome(c *client.Client, s *shelf) {
	var keys []string
	for _, i := range l.random.Perm(len(s.keys))[:1+l.random.IntN(4)] {
		keys = append(keys, s.keys[i])
	}
	options := []client.LoadOption{client.StaleIfError(loadedGrace)}
	if s.tag != "" {
		options = append(options, client.Tags(s.tag))
	}
	for _, option := range []client.LoadOption{client.ShareErrors(), client.Detach(time.Second), client.RefreshAhead(loadedTTL / 2)} {
		if l.random.IntN(2) == 0 {
			options = append(options, option)
		}
	}
	ctx := context.Background() // so that a deadlock shows
	if l.random.IntN(4) == 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, longestLoad/2)
		defer cancel()
	}

	began, least := time.Now(), s.snapshot(s.dropped, keys)
	values, err := c.GetOrLoadMany(ctx, keys, loadedTTL, func(_ context.Context, missing []string) (map[string][]byte, error) {
		values := map[string][]byte{}
		for key, version := range s.snapshot(s.version, missing) {
			values[key] = []byte(strconv.Itoa(version))
		}
		if time.Sleep(time.Duration(l.random.Int64N(int64(longestLoad)))); l.random.IntN(4) == 0 {
			return nil, errSource
		}
		return values, nil
	}, options...)

	if err == nil && len(values) != len(keys) {
		l.fail(fmt.Errorf("%w: GetOrLoadMany gave %d values for %d keys", ErrUntruthful, len(values), len(keys)))
	}
	for key, value := range values {
		if version, err := strconv.Atoi(string(value)); err != nil || version < least[key] {
			l.noteStaleLoad(fmt.Errorf("%w: a call from %s to %s got %q for key %s, which was dropped at version %d",
				ErrStaleLoad, l.clock(began), l.clock(time.Now()), value, key, least[key]))
		}
	}
}

// noteStaleLoad leaves the verdict to the audit, which knows whether the round may go back.
func (l *workload) noteStaleLoad(breach error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.round.staleLoad == nil {
		l.round.staleLoad = breach
	}
}

func (l *workload) changeSource(c *client.Client, s *shelf) {
	keys := s.keys
	byTag := s.tag != "" && l.random.IntN(2) == 0
	if !byTag {
		keys = keys[l.random.IntN(len(keys)):]
	}
	s.mu.Lock()
	for _, key := range keys {
		s.version[key]++
	}
	s.mu.Unlock()

	var err error
	if byTag {
		err = c.Invalidate(context.Background(), s.tag)
	} else {
		_, err = c.Del(context.Background(), keys...)
	}
	if err == nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		for _, key := range keys {
			s.dropped[key] = s.version[key] // nobody else changes the source
		}
	}
}

// closeUnderWaiters has callers wait behind loaders that never end, and closes their client at some time in the round.
func (l *workload) closeUnderWaiters(c *client.Client) {
	key := l.newShelf("closed").keys[l.random.IntN(keyCount)]
	over := make(chan struct{})
	defer close(over)
	var waiting sync.WaitGroup
	var first sync.Once
	for range 3 {
		waiting.Add(1)
		stopWaiting := sync.OnceFunc(waiting.Done)
		go func() {
			defer stopWaiting()
			_, _ = c.GetOrLoad(context.Background(), key, loadedTTL, func(context.Context) ([]byte, error) {
				// The first load fails, so that the next loader is one with whom others have waited.
				fails := false
				if first.Do(func() { fails = true }); fails {
					time.Sleep(longestLoad / 4)
					return nil, errSource
				}
				stopWaiting()
				<-over
				return nil, errSource
			})
		}()
	}
	l.pause(2 * timeout)
	c.Close()
	if !endsWithin(&waiting, time.Millisecond) {
		l.fail(fmt.Errorf("%w: its client was closed", ErrLoadStuck))
	}
}
