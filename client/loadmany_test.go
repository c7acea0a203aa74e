package client_test

import (
	"context"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/client"
)

// source is a database in which every key but "absent" has its own name for a value.
type source struct {
	mu      sync.Mutex
	queries [][]string
	during  func() // if set, it runs in each query
}

func (s *source) load(_ context.Context, keys []string) (map[string][]byte, error) {
	s.mu.Lock()
	s.queries = append(s.queries, keys)
	s.mu.Unlock()
	if s.during != nil {
		s.during()
	}
	return namesOf(keys...), nil
}

func (s *source) asked() [][]string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.queries)
}

func namesOf(keys ...string) map[string][]byte {
	values := map[string][]byte{}
	for _, key := range keys {
		values[key] = []byte(key)
	}
	delete(values, "absent")
	return values
}

func numberedKeys(n int) (keys []string) {
	for i := range n {
		keys = append(keys, "p"+strconv.Itoa(i))
	}
	return keys
}

func TestABatchLoadsWhatIsMissingInOneCall(t *testing.T) {
	var wire tap
	var db source
	c, ctx := connect(t, client.Options{Dial: wire.dial}), t.Context()
	set(t, c, "a", "a")
	keys, remember := []string{"c", "a", "absent", "b", "c"}, client.CacheNotFound(time.Minute)
	for _, options := range [][]client.LoadOption{nil, {remember}, {remember}} {
		assert.Equal(t, namesOf(keys...), must(c.GetOrLoadMany(ctx, keys, time.Hour, db.load, options...)))
	}
	assert.Equal(t, [][]string{{"absent", "b", "c"}, {"absent"}}, db.asked())
	assert.Equal(t, "b", get(ctx, c, "b"))

	asked := wire.times("LEASE.GET")
	must(c.GetOrLoadMany(ctx, keys, time.Hour, db.load))
	assert.Equal(t, asked, wire.times("LEASE.GET"), "hits ask for no lease")
	assert.Empty(t, must(c.GetOrLoadMany(ctx, nil, time.Hour, db.load)))
}

func TestAHugeBatchIsLoadedInParts(t *testing.T) {
	var db source
	c, keys := connect(t, client.Options{}), numberedKeys(2001)
	assert.Equal(t, namesOf(keys...), must(c.GetOrLoadMany(t.Context(), keys, 0, db.load)))
	require.Len(t, db.asked(), 2)
	assert.Len(t, db.asked()[1], 1)
}

func TestABatchThatFailsStillHasItsHits(t *testing.T) {
	c, ctx := connect(t, client.Options{}), t.Context()
	set(t, c, "a", "a")
	values, err := c.GetOrLoadMany(ctx, []string{"a", "b"}, 0, func(context.Context, []string) (map[string][]byte, error) {
		return namesOf("b"), errDatabase
	})
	assert.ErrorIs(t, err, errDatabase)
	assert.Equal(t, namesOf("a"), values)

	must(c.Do(ctx, "HSET", "hash", "field", "value"))
	assert.ErrorContains(t, second(c.GetOrLoadMany(ctx, []string{"hash"}, 0, new(source).load)), "WRONGTYPE")
	assert.Contains(t, get(ctx, c, "hash"), "WRONGTYPE")
}

func TestOverlappingBatchesLoadEachKeyOnce(t *testing.T) {
	db := source{during: func() { time.Sleep(5 * time.Millisecond) }}
	clients := []*client.Client{connect(t, client.Options{}), connect(t, client.Options{}), connect(t, client.Options{})}
	all, random := numberedKeys(200), rand.New(rand.NewPCG(1, 2))
	var callers sync.WaitGroup
	for i := range 30 {
		random.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
		keys := slices.Clone(all[:1+random.IntN(60)])
		callers.Go(func() {
			assert.Equal(t, namesOf(keys...), must(clients[i%3].GetOrLoadMany(t.Context(), keys, time.Hour, db.load)))
		})
	}
	callers.Wait()
	loaded := slices.Concat(db.asked()...)
	assert.Len(t, namesOf(loaded...), len(loaded))
}

func TestABatchLoadsItsOwnKeysBeforeItWaits(t *testing.T) {
	c, ctx := connect(t, client.Options{}), t.Context()
	holder := startLoad(ctx, c, "a")
	<-holder.started
	db := source{during: func() { holder.finish("a", nil) }}
	assert.Equal(t, namesOf("a", "b", "c"), must(c.GetOrLoadMany(ctx, []string{"a", "b", "c"}, 0, db.load)))
	assert.Equal(t, [][]string{{"b", "c"}}, db.asked())
}

func TestADeleteDuringABatchWins(t *testing.T) {
	c, other, ctx := connect(t, client.Options{}), connect(t, client.Options{}), t.Context()
	db := source{during: func() { must(other.Del(ctx, "b")) }}
	assert.Equal(t, namesOf("a", "b"), must(c.GetOrLoadMany(ctx, []string{"a", "b"}, 0, db.load)))
	assert.Equal(t, [][]byte{[]byte("a"), nil}, must(other.MGet(ctx, "a", "b")))
}

func TestABatchIsRefreshedInOneCall(t *testing.T) {
	var db source
	c, ctx := connect(t, client.Options{}), t.Context()
	old := map[string][]byte{"a": []byte("old"), "b": []byte("old")}
	require.NoError(t, c.MSet(ctx, old, time.Minute))
	assert.Equal(t, old, must(c.GetOrLoadMany(ctx, []string{"a", "b"}, time.Hour, db.load, client.RefreshAhead(2*time.Minute))))
	eventually(t, "both are new", func() bool { return get(ctx, c, "a") == "a" && get(ctx, c, "b") == "b" })
	assert.Equal(t, [][]string{{"a", "b"}}, db.asked())
}

func TestTypedLoadsAgainWhatItCannotDecode(t *testing.T) {
	c, ctx := connect(t, client.Options{}), t.Context()
	numbers := client.NewTyped(c, client.JSON[int]{})
	set(t, c, "one", `"of the old type"`)
	var callers sync.WaitGroup
	for range 20 {
		callers.Go(func() {
			assert.Equal(t, 1, must(numbers.GetOrLoad(ctx, "one", 0, func(context.Context) (int, error) { return 1, nil })))
		})
	}
	callers.Wait()
	assert.EqualValues(t, 1, c.Stats().Loads)

	set(t, c, "two", `"of the old type"`)
	values, err := numbers.GetOrLoadMany(ctx, []string{"one", "two", "absent"}, 0, func(context.Context, []string) (map[string]int, error) {
		return map[string]int{"one": -1, "two": 2}, nil
	})
	require.NoError(t, err)
	assert.Equal(t, map[string]int{"one": 1, "two": 2}, values)
	assert.Equal(t, "2", get(ctx, c, "two"))
}

func TestHotKeysWithoutCopiesShareARoundTrip(t *testing.T) {
	var wire tap
	c, ctx := connect(t, client.Options{Dial: wire.dial, Timeout: time.Minute}), t.Context()
	keys := numberedKeys(10)
	for name, read := range map[string]func(){
		"MGet":          func() { assert.Equal(t, "p9", string(must(c.MGet(ctx, keys...))[9])) },
		"GetOrLoadMany": func() { assert.Equal(t, namesOf(keys...), must(c.GetOrLoadMany(ctx, keys, 0, new(source).load))) },
	} {
		require.NoError(t, c.MSet(ctx, namesOf(keys...), 0))
		eventually(t, "all are read locally", func() bool {
			before := c.Stats().LocalReads
			for range 20 {
				read()
			}
			return c.Stats().LocalReads-before == uint64(20*len(keys))
		})
		require.NoError(t, c.MSet(ctx, namesOf(keys...), 0)) // ends the copies
		asked := wire.times("p9")
		var reader sync.WaitGroup
		func() {
			defer wire.hold()()
			gets := wire.times("GET")
			reader.Go(read)
			eventually(t, name+" asks for all before any reply", func() bool {
				cooled := c.Stats().HotKeys < len(keys) // only if the machine has stalled
				return wire.times("GET")-gets == len(keys) || cooled && wire.times("p9") > asked
			})
		}()
		reader.Wait()
	}
}

// checkDatabasesLoadApart takes clients of different databases, which use the same keys and tag.
func checkDatabasesLoadApart(t *testing.T, clients ...*client.Client) {
	ctx, keys := t.Context(), append(numberedKeys(100), "absent")
	options := []client.LoadOption{
		client.Tags("t"), client.ShareErrors(), client.StaleIfError(time.Hour), client.Detach(time.Minute), client.CacheNotFound(time.Hour),
	}
	for _, c := range clients {
		var db source
		var callers sync.WaitGroup
		for range 5 {
			callers.Go(func() {
				assert.Equal(t, namesOf(keys...), must(c.GetOrLoadMany(ctx, keys, time.Hour, db.load, options...)))
			})
		}
		callers.Wait()
		assert.ElementsMatch(t, keys, slices.Concat(db.asked()...))
	}
	for _, c := range clients {
		assert.Equal(t, "p7", get(ctx, c, "p7"))
		require.NoError(t, c.Invalidate(ctx, "t"))
		assert.Equal(t, make([][]byte, len(keys)), must(c.MGet(ctx, keys...)))
	}
}
