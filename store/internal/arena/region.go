package arena

import "slices"

// A process may have only some 65,000 mappings, so large blocks share a few. Each new
// region adds at least one part in regionGrowth to all that is mapped: a terabyte
// takes under a hundred. Address space that is not in use costs no memory.
const (
	leastRegion  = 64 << 20
	regionGrowth = 8
)

// region is one mapping, which is handed out in whole huge pages.
type region struct {
	mapping []byte
	mem     []byte // the aligned part of mapping
	free    []span // in rising order; no two touch
}

// span is the bytes [from, to) of a region.
type span struct{ from, to int }

// extent is a span that is in use.
type extent struct {
	region *region
	span
}

func (e extent) bytes() []byte { return e.region.mem[e.from:e.to:e.to] }

// regions is the address space of large blocks.
type regions struct {
	all    []*region
	mapped int
}

// take finds n bytes, a multiple of hugePage, or reports that the system refuses them.
func (rs *regions) take(n int) (extent, bool) {
	for _, r := range rs.all {
		if e, found := r.take(n); found {
			return e, true
		}
	}
	roomy := max(n, leastRegion, roundUp(rs.mapped/regionGrowth, hugePage))
	for _, size := range []int{roomy, n} {
		if mapping, mem := mapAligned(size); mapping != nil {
			r := &region{mapping: mapping, mem: mem, free: []span{{0, size}}}
			rs.all, rs.mapped = append(rs.all, r), rs.mapped+size
			return r.take(n)
		}
	}
	return extent{}, false
}

// put takes back an extent whose pages are released, and unmaps a region that is then unused.
func (rs *regions) put(e extent) {
	r := e.region
	r.put(e.span)
	if r.free[0] == (span{0, len(r.mem)}) {
		rs.all = slices.DeleteFunc(rs.all, func(other *region) bool { return other == r })
		rs.mapped -= len(r.mem)
		unmap(r.mapping)
	}
}

func (r *region) take(n int) (extent, bool) {
	i := slices.IndexFunc(r.free, func(s span) bool { return s.to-s.from >= n })
	if i < 0 {
		return extent{}, false
	}
	taken := span{r.free[i].from, r.free[i].from + n}
	if r.free[i].from = taken.to; taken.to == r.free[i].to {
		r.free = slices.Delete(r.free, i, i+1)
	}
	return extent{r, taken}, true
}

// put frees a span, and joins it to its free neighbours.
func (r *region) put(s span) {
	first, _ := slices.BinarySearchFunc(r.free, s.from, func(free span, from int) int { return free.from - from })
	end := first
	if end < len(r.free) && r.free[end].from == s.to {
		s.to = r.free[end].to
		end++
	}
	if first > 0 && r.free[first-1].to == s.from {
		first--
		s.from = r.free[first].from
	}
	r.free = slices.Replace(r.free, first, end, s)
}
