package feeds

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/cmd/shoal/internal/transfer/remote"
	"github.com/shoal-cache/shoal/node/shoaltest"
	"github.com/shoal-cache/shoal/protocol/rdb"
	"github.com/shoal-cache/shoal/slots"
	"github.com/shoal-cache/shoal/store"
)

// collector is a Sink that keeps the values of strings, and calls onPut before each.
type collector struct {
	onPut func(name string)

	mu     sync.Mutex
	values map[string][]string // all that came, by name
}

func (c *collector) Put(_ context.Context, key store.MergedKey) error {
	c.onPut(string(key.Name))
	_, elements, err := rdb.ParsePayload(key.Payload())
	if err != nil {
		return err
	}
	var value []byte
	for e := range elements {
		value = append(value, e.Value...)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.values[string(key.Name)] = append(c.values[string(key.Name)], string(value))
	return nil
}

func (*collector) Flush(context.Context) error { return nil }

func mustDo(t *testing.T, s *remote.Server, requests ...remote.Request) {
	replies, err := s.Do(t.Context(), requests)
	assert.NoError(t, err)
	assert.False(t, slices.ContainsFunc(replies, func(r remote.Reply) bool { return r.Err != nil }))
}

func awaitOwner(t *testing.T, s *remote.Server, slot int, addr string) {
	assert.Eventually(t, func() bool { return s.Refresh(t.Context()).Owner(slot) == addr }, remote.Patience, 10*time.Millisecond)
}

// The first shard's slots are read in order. In the middle of that, slots move away from before and behind
// the reader, and later the master changes. All the while, transactions set the keys of one big slot to one number.
func TestEachSlotComesOnceAndFromOneInstant(t *testing.T) {
	addrs := shoaltest.Start(t, 2, 1).Addrs()
	source, err := Open(t.Context(), remote.Endpoint{Addr: addrs[0]})
	require.NoError(t, err)
	defer source.Close()

	const bigSlot, bigKeys, pairs = 3000, 3000, 20
	tag := "{" + remote.KeyIn(bigSlot) + "}"
	var fill []remote.Request
	for slot := 0; slot < slots.Count; slot += 8 {
		fill = append(fill, remote.On(0, "SET", []byte(remote.KeyIn(slot)), []byte("small")))
	}
	for i := range bigKeys {
		fill = append(fill, remote.On(0, "SET", fmt.Append(nil, tag, i), []byte(strings.Repeat("v", 1000))))
	}
	mustDo(t, source, fill...)
	setTogether := func(n int) {
		var more [][]byte
		for i := range pairs {
			more = append(more, fmt.Append(nil, tag, "equal", i), remote.Number(n))
		}
		mustDo(t, source, remote.On(0, "MSET", more[0], more[1:]...))
	}
	setTogether(0)
	writing, stop := context.WithCancel(t.Context())
	var writer sync.WaitGroup
	writer.Go(func() {
		for n := 1; remote.Pause(writing, time.Millisecond) == nil; n++ {
			setTogether(n)
		}
	})
	defer writer.Wait()
	defer stop()

	operate := func(addr string, slot int, words ...string) func() {
		return sync.OnceFunc(func() {
			_, err := source.Ask(t.Context(), addr, words...)
			assert.NoError(t, err)
			awaitOwner(t, source, slot, addr)
		})
	}
	faults := map[string]func(){
		remote.KeyIn(1000): operate(addrs[1], 1999, "CLUSTER", "MIGRATION", "IMPORT", "900", "999", "1900", "1999"),
		remote.KeyIn(2400): operate(addrs[2], 0, "CLUSTER", "FAILOVER"),
	}
	sink := &collector{values: map[string][]string{}, onPut: func(name string) {
		if fault := faults[name]; fault != nil {
			fault()
		}
	}}
	reader := NewReader(Options{Source: source, SpillDir: t.TempDir(), BatchBytes: 16 << 10, NewSink: func(string) (Sink, error) { return sink, nil }})
	require.NoError(t, reader.Run(t.Context()))

	assert.Equal(t, len(fill)+pairs, len(sink.values))
	for name, values := range sink.values {
		require.Len(t, values, 1, name)
	}
	for i := range pairs {
		assert.Equal(t, sink.values[tag+"equal0"], sink.values[tag+"equal"+strconv.Itoa(i)])
	}
	shards := reader.Shards()
	require.Len(t, shards, 2)
	assert.Equal(t, []slots.Range{{First: 0, Last: 1899}, {First: 2000, Last: 8191}}, shards[0].Slots.Ranges())
}
