package placement

import (
	"maps"
	"slices"

	"github.com/shoal-cache/shoal/slots"
)

// Share returns the slots that a shard lacks of an equal share, given those of all shards. They come
// from the fullest of the others, and from the top of each, so that ranges stay whole.
func Share(owned map[string][]slots.Range, shard string) (share slots.Set) {
	var others [][]int // the slots of each, rising
	have := 0
	for _, id := range slices.Sorted(maps.Keys(owned)) {
		var each []int
		for _, r := range owned[id] {
			for slot := r.First; slot <= r.Last; slot++ {
				each = append(each, slot)
			}
		}
		if id == shard {
			have = len(each)
		} else if len(each) > 0 {
			others = append(others, each)
		}
	}
	for ; have < slots.Count/(len(others)+1) && len(others) > 0; have++ {
		fullest := 0
		for i := range others {
			if len(others[i]) > len(others[fullest]) {
				fullest = i
			}
		}
		last := len(others[fullest]) - 1
		if last < have {
			break // some slots have no owner
		}
		share.Add(slots.Range{First: others[fullest][last], Last: others[fullest][last]})
		others[fullest] = others[fullest][:last]
	}
	return share
}
