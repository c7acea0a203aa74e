package client_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/shoal-cache/shoal/client"
)

func ExampleClient_Watch() {
	cache, done := newCache()
	defer done()
	ctx := context.Background()
	must(cache.Incr(ctx, "{apples}stock"))

	for _, buyer := range []string{"ann", "bob"} {
		_, err := cache.Watch(ctx, []string{"{apples}stock"}, func(tx *client.Tx) error {
			left, err := tx.Get(ctx, "{apples}stock")
			if err != nil {
				return err
			}
			if string(left) == "0" {
				return errors.New("sold out")
			}
			tx.Queue("DECR", "{apples}stock")
			tx.Queue("RPUSH", "{apples}buyers", buyer)
			return nil
		})
		fmt.Println(buyer, err)
	}
	// Output:
	// ann <nil>
	// bob sold out
}

func ExampleClient_Eval() {
	cache, done := newCache()
	defer done()

	addCapped := client.NewScript(`return math.min(redis.call('INCR', KEYS[1]), tonumber(ARGV[1]))`)
	for range 3 {
		reply, _ := cache.Eval(context.Background(), addCapped, []string{"visits"}, "2")
		fmt.Println(reply.Int()) // which has the error too
	}
	// Output:
	// 1 <nil>
	// 2 <nil>
	// 2 <nil>
}

func ExampleClient_SSubscribe() {
	cache, done := newCache()
	defer done()
	ctx := context.Background()

	sub := must(cache.SSubscribe(ctx, "prices"))
	defer sub.Close()
	if err := cache.SPublish(ctx, "prices", []byte("apples 3")); err != nil {
		panic(err)
	}
	if m := must(sub.Receive(ctx)); m.Gap {
		fmt.Println("some prices may have been missed: read them all again")
	} else {
		fmt.Printf("%s: %s\n", m.Channel, m.Payload)
	}
	// Output: prices: apples 3
}
