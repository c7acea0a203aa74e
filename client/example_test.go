package client_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/shoal-cache/shoal/client"
)

// newCache connects to the examples' cluster. done closes the client and empties the cluster.
func newCache() (cache *client.Client, done func()) {
	cache = must(client.New(client.Options{Addrs: addrs}))
	return cache, func() { cache.Close(); empty() }
}

func Example() {
	ctx := context.Background()
	cache, err := client.New(client.Options{Addrs: addrs}) // such as []string{"127.0.0.1:7000"}
	if err != nil {
		panic(err)
	}
	defer cache.Close()

	if err := cache.Set(ctx, "greeting", []byte("hello"), time.Minute); err != nil {
		panic(err)
	}
	value, err := cache.Get(ctx, "greeting")
	fmt.Println(string(value), err)

	fmt.Println(cache.Del(ctx, "greeting"))
	_, err = cache.Get(ctx, "greeting")
	fmt.Println(errors.Is(err, client.ErrMiss))
	// Output:
	// hello <nil>
	// 1 <nil>
	// true
}

func ExampleClient_GetOrLoad() {
	cache, done := newCache()
	defer done()

	var requests sync.WaitGroup
	for range 100 {
		requests.Go(func() {
			page, err := cache.GetOrLoad(context.Background(), "page:home", time.Minute, func(context.Context) ([]byte, error) {
				fmt.Println("asking the database")
				return []byte("<h1>Home</h1>"), nil
			})
			if err != nil || len(page) == 0 {
				fmt.Println("no page:", err)
			}
		})
	}
	requests.Wait()
	// Output: asking the database
}

func ExampleCacheNotFound() {
	cache, done := newCache()
	defer done()

	for range 2 {
		_, err := cache.GetOrLoad(context.Background(), "user:404", time.Hour, func(context.Context) ([]byte, error) {
			fmt.Println("asking the database")
			return nil, client.ErrNotFound
		}, client.CacheNotFound(time.Minute))
		fmt.Println(err)
	}
	// Output:
	// asking the database
	// shoal: not found
	// shoal: not found
}

func ExampleTyped() {
	cache, done := newCache()
	defer done()

	type user struct{ Name string }
	users := client.NewTyped(cache, client.JSON[user]{})
	fmt.Println(users.GetOrLoad(context.Background(), "user:1", time.Hour, func(context.Context) (user, error) {
		return user{Name: "Ada"}, nil
	}, client.RefreshAhead(time.Minute), client.LoadWhenDown(time.Second)))
	// Output: {Ada} <nil>
}

func ExampleClient_TryLock() {
	cache, done := newCache()
	defer done()
	ctx := context.Background()

	lock, err := cache.TryLock(ctx, "lock:report", 30*time.Second)
	if err != nil {
		panic(err)
	}
	_, err = cache.TryLock(ctx, "lock:report", 30*time.Second)
	fmt.Println(err)
	fmt.Println(lock.Extend(ctx, time.Minute), lock.Unlock(ctx))
	// Output:
	// shoal: lock is held
	// <nil> <nil>
}

func ExampleClient_Pipeline() {
	cache, done := newCache()
	defer done()

	replies, err := cache.Pipeline(context.Background(),
		[]string{"INCRBY", "visits", "5"},
		[]string{"EXPIRE", "visits", "60"},
		[]string{"GET", "nothing"},
	)
	if err != nil {
		panic(err)
	}
	fmt.Println(replies[0].Int())
	fmt.Println(replies[2].IsNull())
	// Output:
	// 5 <nil>
	// true
}

func ExampleClient_Scan() {
	cache, done := newCache()
	defer done()
	ctx := context.Background()

	if err := cache.MSet(ctx, map[string][]byte{"cart:1": nil, "cart:2": nil, "user:1": nil}, 0); err != nil {
		panic(err)
	}
	var carts []string
	for key, err := range cache.Scan(ctx, "cart:*") {
		if err != nil {
			panic(err)
		}
		carts = append(carts, key)
	}
	slices.Sort(carts)
	fmt.Println(carts)
	// Output: [cart:1 cart:2]
}

func ExampleWithoutLocalCopies() {
	cache, done := newCache()
	defer done()

	fresh := client.WithoutLocalCopies(context.Background())
	for range 100 {
		_, _ = cache.Get(fresh, "stock:42")
	}
	fmt.Println(cache.Stats().LocalReads)
	// Output: 0
}
