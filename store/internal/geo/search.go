package geo

import (
	"cmp"
	"slices"

	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store/internal/core"
	"github.com/shoal-cache/shoal/store/internal/zset"
)

type match struct {
	zset.Entry
	distance float64 // in the query's unit
}

func find(f form) core.Handler {
	return func(tx *core.Tx, args [][]byte) error {
		q := query{form: f}
		if err := q.parse(tx, args); err != nil {
			return err
		}
		if matches := q.arrange(q.search()); q.stores {
			q.store(tx, matches)
		} else {
			q.reply(tx.Out, matches)
		}
		return nil
	}
}

func (q *query) search() (matches []match) {
	for _, c := range q.area.cells() {
		low, high := c.scores()
		for e := range q.places.Walk(q.places.Below(low), q.places.Below(high), false) {
			if d, inside := q.area.reach(pointOf(e.Score)); inside {
				matches = append(matches, match{e, d / q.unit})
			}
			if q.takeAny && len(matches) == q.count {
				return matches
			}
		}
	}
	return matches
}

func (q *query) arrange(matches []match) []match {
	order := q.order
	if order == 0 && q.count > 0 && !q.takeAny {
		order = 1
	}
	if order != 0 {
		slices.SortStableFunc(matches, func(a, b match) int { return order * cmp.Compare(a.distance, b.distance) })
	}
	if q.count > 0 {
		matches = matches[:min(q.count, len(matches))]
	}
	return matches
}

func (q *query) store(tx *core.Tx, matches []match) {
	entries := make([]zset.Entry, len(matches))
	for i, m := range matches {
		if entries[i] = m.Entry; q.asDist {
			entries[i].Score = m.distance
		}
	}
	event := "georadiusstore"
	if q.form&mustStore != 0 {
		event = "geosearchstore"
	}
	zset.Store(tx, q.storeKey, entries, event)
}

func (q *query) reply(out *protocol.Writer, matches []match) {
	out.Array(len(matches))
	details := q.details()
	for _, m := range matches {
		if details > 0 {
			out.Array(1 + details)
		}
		out.BulkString(m.Member)
		if q.withDist {
			writeDistance(out, m.distance)
		}
		if q.withHash {
			out.Int(int64(m.Score))
		}
		if q.withCoord {
			writePoint(out, pointOf(m.Score))
		}
	}
}
