package zset

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/shoal-cache/shoal/store/internal/core"
	"github.com/shoal-cache/shoal/store/internal/dict"
	"github.com/shoal-cache/shoal/store/internal/wire"
)

// large is a sorted set on the heap. Both parts hold every entry.
type large struct {
	scores dict.Map[float64]
	order  *dict.Order[float64]
}

func newLarge() *large {
	z := &large{}
	z.order = dict.NewOrder(&z.scores)
	return z
}

// Size implements core.Object.
func (z *large) Size() int { return z.scores.Size() + z.order.Size() }

// PrefetchMembers implements core.MemberPrefetcher.
func (z *large) PrefetchMembers(names [][]byte) { z.scores.PrefetchKeys(names) }

// Dump implements core.Object. It keeps the table's order, so a scan can go on in a copy.
func (z *large) Dump(dst []byte) []byte {
	for i := range z.scores.Len() {
		dst = z.appendScored(dst, i)
	}
	return dst
}

func (z *large) appendScored(dst []byte, index int) []byte {
	e := z.at(index)
	return binary.BigEndian.AppendUint64(wire.AppendBytes(dst, e.Member), math.Float64bits(e.Score))
}

// readScored reads what appendScored wrote.
func readScored(r *wire.Reader) (member []byte, score float64) {
	member, bits := r.Bytes(), r.Take(maxScoreBytes)
	if r.Err != nil {
		return nil, 0
	}
	if score = math.Float64frombits(binary.BigEndian.Uint64(bits)); math.IsNaN(score) {
		r.Fail()
	}
	return member, score
}

func loadLarge(dump []byte) (core.Object, error) {
	z := newLarge()
	for r := (&wire.Reader{Rest: dump}); r.More() || z.scores.Len() == 0; {
		if member, score := readScored(r); r.Err != nil || !z.put(member, score) {
			return nil, wire.ErrDamaged
		}
	}
	return z, nil
}

// Follow implements core.Object.
func (z *large) Follow(changes *core.Changes) core.Follower {
	return z.scores.Follow(changes, z.appendScored)
}

func patchLarge(old core.Object, patch []byte) (core.Object, error) {
	z, _ := old.(*large)
	if z == nil {
		z = newLarge()
	}
	err := dict.Patch(&z.scores, patch, dict.Patcher[float64]{Read: readScored, Put: z.put, Remove: z.remove})
	if err != nil || z.scores.Len() == 0 {
		return nil, err
	}
	return z, nil
}

func (z *large) at(index int) Entry {
	member, score := z.scores.At(index)
	return Entry{member, *score}
}

func (z *large) search(b bound) int {
	if b.byMember {
		return z.order.SearchKey(b.reachedByMember)
	}
	return z.order.SearchValue(b.reachedByScore)
}

func (z *large) walk(from, to int, backward bool, yield func(Entry) bool) {
	var room [dict.ReadBatch]dict.Pair[float64]
	for from < to {
		batch := room[:min(to-from, len(room))]
		if backward {
			to -= len(batch)
			z.order.Read(batch, to)
			slices.Reverse(batch)
		} else {
			z.order.Read(batch, from)
			from += len(batch)
		}
		for _, p := range batch {
			if !yield(Entry{p.Key, p.Value}) {
				return
			}
		}
	}
}

// put gives a member a score, and reports whether the member is new.
func (z *large) put(member []byte, score float64) bool {
	i, added := z.scores.Add(member)
	if !added {
		z.order.Remove(i)
	}
	_, kept := z.scores.At(i)
	*kept = score
	z.scores.Updated(i)
	z.order.Insert(i)
	return added
}

func (z *large) remove(member []byte) bool {
	i := z.scores.Index(member)
	if i >= 0 {
		z.order.Remove(i)
		z.scores.DeleteAt(i)
	}
	return i >= 0
}
