package main

import (
	"crypto/rand"
	"encoding/base64"
	"strconv"

	"github.com/shoal-cache/shoal/integration/internal/harness"
)

const (
	bigSlot = 0

	perCommand = 1000 // elements that one command loads

	// The steady writes have large values, because two cores cannot take 50 MB/s of small ones.
	hotSize  = 1000
	hotCount = 10_000 // fields, keys or members that they rewrite
	perBatch = 250
)

var (
	bigKey   = harness.TagIn(bigSlot)
	otherTag = harness.TagIn(bigSlot + 1)
)

// noise is where values come from. Redis would compress a repeated filler to nothing.
var noise = func() string {
	raw := make([]byte, mebibyte)
	rand.Read(raw)
	return base64.StdEncoding.EncodeToString(raw)
}()

func randomValue(i, size int) string { return noise[i*size%(len(noise)-size):][:size] }

func elementName(i int) string { return "e" + strconv.Itoa(100_000_000+i) }

// batches returns the n-th batch of a steady load. It is called with rising n.
type batches func(n int) [][]string

// bigData is a large key, or a large slot.
type bigData struct {
	name        string
	fill        func(t harness.T, conn *harness.Conn)
	writes      batches  // once hotCount/perBatch of them have run, more leave the size as it is
	read, write []string // small commands that leave the size as it is
	length      []string
	pending     []string // for a stream
}

func bigDataSets(times int) []bigData {
	count := times * 1_000_000
	return []bigData{bigHash(count), bigTag(count / 2), bigSortedSet(count), bigList(count), bigStream(count)}
}

// variadic returns a command with the arguments of count elements, from first on.
func variadic(command []string, first, count int, element func(args []string, i int) []string) []string {
	args := append(make([]string, 0, len(command)+2*count), command...)
	for i := range count {
		args = element(args, first+i)
	}
	return args
}

func filling(command []string, count int, element func(args []string, i int) []string) func(harness.T, *harness.Conn) {
	return func(t harness.T, conn *harness.Conn) {
		pipe(t, conn, count/perCommand, func(i int) []string { return variadic(command, i*perCommand, perCommand, element) }, nil)
	}
}

func writing(command []string, element func(args []string, i int) []string) batches {
	return func(n int) [][]string { return [][]string{variadic(command, n*perBatch, perBatch, element)} }
}

func hotName(i int) string { return "hot" + strconv.Itoa(i%hotCount) }

func bigHash(count int) bigData {
	hset := []string{"HSET", bigKey}
	return bigData{
		name:   "hash",
		fill:   filling(hset, count, func(args []string, i int) []string { return append(args, elementName(i), randomValue(i, 16)) }),
		writes: writing(hset, func(args []string, i int) []string { return append(args, hotName(i), randomValue(i, hotSize)) }),
		read:   []string{"HGET", bigKey, elementName(0)},
		write:  []string{"HSET", bigKey, elementName(0), "probe"},
		length: []string{"HLEN", bigKey},
	}
}

func taggedKey(i int) string { return bigKey + elementName(i) }

func rewriteKeys(tag string) batches {
	return writing([]string{"MSET"}, func(args []string, i int) []string { return append(args, tag+hotName(i), randomValue(i, hotSize)) })
}

func bigTag(count int) bigData {
	return bigData{
		name:   "keys",
		fill:   filling([]string{"MSET"}, count, func(args []string, i int) []string { return append(args, taggedKey(i), randomValue(i, 100)) }),
		writes: rewriteKeys(bigKey),
		read:   []string{"GET", taggedKey(0)},
		write:  []string{"SET", taggedKey(0), "probe"},
		length: []string{"CLUSTER", "COUNTKEYSINSLOT", strconv.Itoa(bigSlot)},
	}
}

func bigSortedSet(count int) bigData {
	zadd := []string{"ZADD", bigKey}
	hotMembers := make([]string, hotCount)
	for i := range hotMembers {
		hotMembers[i] = hotName(i) + randomValue(i, hotSize)
	}
	return bigData{
		name: "zset",
		fill: filling(zadd, count, func(args []string, i int) []string { return append(args, strconv.Itoa(i), elementName(i)) }),
		// Each score is new, or the write would change nothing and need not be replicated.
		writes: writing(zadd, func(args []string, i int) []string { return append(args, strconv.Itoa(i), hotMembers[i%hotCount]) }),
		read:   []string{"ZSCORE", bigKey, elementName(0)},
		write:  []string{"ZINCRBY", bigKey, "1", elementName(0)},
		length: []string{"ZCARD", bigKey},
	}
}

func bigList(count int) bigData {
	const size, pushed = 100, perBatch * hotSize / 100
	rpush := []string{"RPUSH", bigKey}
	element := func(args []string, i int) []string { return append(args, randomValue(i, size)) }
	return bigData{
		name: "list",
		fill: filling(rpush, count, element),
		writes: func(n int) [][]string {
			return [][]string{variadic(rpush, n*pushed, pushed, element), {"LTRIM", bigKey, strconv.Itoa(-count), "-1"}}
		},
		read:   []string{"LINDEX", bigKey, "0"},
		write:  []string{"LSET", bigKey, "-1", randomValue(0, size)},
		length: []string{"LLEN", bigKey},
	}
}

func bigStream(count int) bigData {
	id := func(i int) string { return strconv.Itoa(i+1) + "-0" }
	add := func(i, size int) []string { return []string{"XADD", bigKey, id(i), "f", randomValue(i, size)} }
	return bigData{
		name: "stream",
		fill: func(t harness.T, conn *harness.Conn) {
			pipe(t, conn, count, func(i int) []string { return add(i, 16) }, nil)
			_, err := conn.Do("XGROUP", "CREATE", bigKey, "group", "0")
			harness.Must(t, err)
			pipe(t, conn, count/10/perCommand, func(i int) []string {
				return []string{"XREADGROUP", "GROUP", "group", "reader" + strconv.Itoa(i%10), "COUNT", strconv.Itoa(perCommand), "STREAMS", bigKey, ">"}
			}, nil)
		},
		// MAXLEN would replace small entries with large ones, and the growth would pass for the cost of the copy.
		writes: func(n int) (batch [][]string) {
			first := count + n*perBatch
			for i := range perBatch {
				batch = append(batch, add(first+i, hotSize))
			}
			if n*perBatch < hotCount {
				return batch
			}
			return append(batch, variadic([]string{"XDEL", bigKey}, first-hotCount, perBatch, func(args []string, i int) []string { return append(args, id(i)) }))
		},
		read:    []string{"XRANGE", bigKey, "-", "+", "COUNT", "1"},
		write:   []string{"XCLAIM", bigKey, "group", "reader0", "0", id(0), "JUSTID"},
		length:  []string{"XLEN", bigKey},
		pending: []string{"XPENDING", bigKey, "group"},
	}
}
