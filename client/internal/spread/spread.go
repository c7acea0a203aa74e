// Package spread names the copies of a key so that they lie on different shards.
// It does no I/O.
//
// A suffix cannot do that: it is ignored if the key has a hash tag, and lands
// anywhere if not. So copy i of key is "{tag}key#i", with one of a fixed set of
// tags that are spaced evenly over the slots. Which tags are used depends on
// the slot map, on which clients may disagree. A writer therefore visits every
// tag, and deletes the names that it does not set.
package spread

import (
	"strconv"

	"github.com/shoal-cache/shoal/slots"
)

// Places is the number of tags. Clients must agree on it, so it cannot change.
const Places = 32

// tags[p] hashes to the middle of the p-th part of the slots.
var tags = func() (tags [Places]string) {
	const part = slots.Count / Places
	for n, found := 0, 0; found < Places; n++ {
		tag := "{copy" + strconv.Itoa(n) + "}"
		slot := slots.Of(tag)
		if offset := slot % part; offset >= part/4 && offset < part*3/4 && tags[slot/part] == "" {
			tags[slot/part] = tag
			found++
		}
	}
	return tags
}()

var tagSlots = func() (of [Places]int) {
	for place, tag := range tags {
		of[place] = slots.Of(tag)
	}
	return of
}()

// Name returns the name of copy i, counted from 1, of key at a place.
func Name(key string, i, place int) string { return tags[place] + key + "#" + strconv.Itoa(i) }

// Slot returns the slot of all names at a place.
func Slot(place int) int { return tagSlots[place] }

// Choose returns the places of n copies of key, given the owner of each slot.
// No shard gets a second copy before each has one, and the original's shard
// comes last; beside reports whether it got one.
func Choose(key string, n int, owner func(slot int) string) (places []int, beside bool) {
	home := slots.Of(key)
	homeOwner := owner(home)
	var others []int
	homePlace := -1
	seen := map[string]bool{}
	for step := range Places {
		place := (home + step) % Places // so that keys differ in the shards they prefer
		switch o := owner(Slot(place)); {
		case seen[o]:
		case o == homeOwner:
			seen[o], homePlace = true, place
		default:
			seen[o], others = true, append(others, place)
		}
	}
	order := others
	if homePlace >= 0 {
		order, beside = append(order, homePlace), n > len(others)
	}
	places = make([]int, n)
	for i := range places {
		places[i] = order[i%len(order)]
	}
	return places, beside
}
