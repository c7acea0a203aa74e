package main

import (
	"fmt"
	"math/rand/v2"
	"strconv"

	"github.com/shoal-cache/shoal/integration/internal/harness"
)

// tenant is what Twitter published of one of its caches: github.com/twitter/cache-trace, stat/2020Mar.md (CC BY 4.0),
// from Yang, Yue and Rashmi, "A large scale analysis of hundreds of in-memory cache clusters at Twitter", 2020.
type tenant struct {
	cluster            int
	rate               float64 // in thousands of requests a second
	keySize, valueSize int     // means
	sets, deletes      float64 // shares of the requests. The rest are reads.
	ttl                int     // the commonest, in seconds
	zipfExponent       float64
}

// tenants span the published range: values from 8 bytes to 9 KB, TTLs from 30 s to 93 days, and from no writes to nothing else.
var tenants = []tenant{
	{cluster: 1, rate: 11.40, keySize: 80, valueSize: 267, sets: 0.01, ttl: 240, zipfExponent: 2.6774},
	{cluster: 4, rate: 5.26, keySize: 67, valueSize: 2439, sets: 0.07, ttl: 60, zipfExponent: 1.1004},
	{cluster: 8, rate: 2.11, keySize: 23, valueSize: 9497, sets: 0.50, ttl: 1380, zipfExponent: 1.7366},
	{cluster: 12, rate: 4.36, keySize: 44, valueSize: 1030, sets: 0.80, ttl: 300, zipfExponent: 0.3048},
	{cluster: 14, rate: 5.81, keySize: 96, valueSize: 414, sets: 0.13, deletes: 0.22, ttl: 86_400, zipfExponent: 1.2959},
	{cluster: 15, rate: 9.02, keySize: 18, valueSize: 102, sets: 1, ttl: 30, zipfExponent: 0.0242},
	{cluster: 19, rate: 3.31, keySize: 42, valueSize: 101, sets: 0.25, ttl: 27_000, zipfExponent: 0.735},
	{cluster: 27, rate: 24.55, keySize: 66, valueSize: 8, sets: 0.15, ttl: 8_000_640, zipfExponent: 1.065},
	{cluster: 29, rate: 10.73, keySize: 36, valueSize: 799, sets: 0.13, ttl: 3600, zipfExponent: 1.2323},
}

const keysOfTenant = 20_000

func (c tenant) key(rank int) string { return fmt.Sprintf("%02d:%0*d", c.cluster, c.keySize-3, rank) }

// set gives each key a value of its own size, from half the mean to one and a half times it.
func (c tenant) set(rank int) []string {
	size := c.valueSize/2 + rank*7919%(c.valueSize+1)
	return []string{"SET", c.key(rank), filler[:size], "EX", strconv.Itoa(c.ttl)}
}

// twitterMix has the tenants share one cache, which holds about a third of their data.
func twitterMix() workload {
	byRate := newWeighted(len(tenants), func(i int) float64 { return tenants[i].rate })
	popularity := make([]weighted, len(tenants))
	for i, c := range tenants {
		popularity[i] = newZipf(keysOfTenant, c.zipfExponent)
	}
	next := func(dst []byte, random *rand.Rand) []byte {
		i := byRate.draw(random)
		c, rank := tenants[i], popularity[i].draw(random)
		switch chance := random.Float64(); {
		case chance < c.sets:
			return harness.AppendCommand(dst, c.set(rank)...)
		case chance < c.sets+c.deletes:
			return harness.AppendCommand(dst, "DEL", c.key(rank))
		}
		return harness.AppendCommand(dst, "GET", c.key(rank))
	}
	// The most popular keys are written last, so that both servers begin with them.
	fill := func(i int) []string { return tenants[i%len(tenants)].set(keysOfTenant - 1 - i/len(tenants)) }
	return workload{
		name:    "Twitter's mix, pipeline 4",
		options: []harness.Option{harness.With("maxmemory", "100mb"), harness.With("maxmemory-policy", "allkeys-lfu")},
		items:   len(tenants) * keysOfTenant,
		fill:    fill,
		driver:  driver{next: next, pipeline: 4, misses: true},
	}
}
