package admin

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/shoal-cache/shoal/node/internal/command"
	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/slots"
)

var slotMetrics = [...]string{"key-count", "memory-bytes", "cpu-usec", "network-bytes-in", "network-bytes-out"}

type slotStats struct {
	slot   int
	values [len(slotMetrics)]int64
}

// slotQuery is what CLUSTER SLOT-STATS asks for.
type slotQuery struct {
	within    slots.Range
	metric    int // to order by, or -1
	limit     int
	ascending bool
}

func parseSlotQuery(args [][]byte) (slotQuery, error) {
	q := slotQuery{within: slots.Range{Last: slots.Count - 1}, metric: -1, limit: slots.Count}
	switch form := strings.ToLower(string(args[2])); {
	case form == "slotsrange" && len(args) == 5:
		first, firstOK := parseSlot(args[3])
		last, lastOK := parseSlot(args[4])
		if !firstOK || !lastOK {
			return q, errBadSlot
		}
		if q.within = (slots.Range{First: first, Last: last}); first > last {
			return q, protocol.Error(fmt.Sprintf("ERR Start slot number %d is greater than end slot number %d", first, last))
		}
		return q, nil
	case form != "orderby":
		return q, protocol.Error("ERR unknown subcommand or wrong number of arguments for 'slot-stats'. Try CLUSTER HELP.")
	}
	if q.metric = slices.Index(slotMetrics[:], strings.ToLower(string(args[3]))); q.metric < 0 {
		return q, protocol.Error("ERR Unrecognized sort metric for ORDERBY.")
	}
	for rest := args[4:]; len(rest) > 0; rest = rest[1:] {
		switch word := strings.ToLower(string(rest[0])); {
		case word == "asc" || word == "desc":
			q.ascending = word == "asc"
		case word == "limit" && len(rest) > 1:
			rest = rest[1:]
			limit, ok := protocol.ParseInt(rest[0])
			if q.limit = int(limit); !ok || limit < 1 || limit > slots.Count {
				return q, protocol.Error("ERR Limit has to lie in between 1 and 16384 (maximum number of slots).")
			}
		default:
			return q, protocol.ErrSyntax
		}
	}
	return q, nil
}

func (a commands) slotStats(c command.Call, args [][]byte) error {
	q, err := parseSlotQuery(args)
	if err != nil {
		return err
	}
	var rows []slotStats
	view := a.cluster.State().View
	for slot := q.within.First; slot <= q.within.Last; slot++ {
		if view.Slots.Has(slot) {
			if busy := a.store.Busy(slot); busy != "" {
				return busy
			}
			s := a.store.SlotStats(slot)
			rows = append(rows, slotStats{slot, [...]int64{int64(s.Keys), s.Bytes, s.Time.Microseconds(), s.BytesIn, s.BytesOut}})
		}
	}
	if q.metric >= 0 {
		slices.SortStableFunc(rows, func(x, y slotStats) int {
			if q.ascending {
				x, y = y, x
			}
			return cmp.Compare(y.values[q.metric], x.values[q.metric])
		})
	}
	rows = rows[:min(len(rows), q.limit)]
	out := c.Out()
	out.Array(len(rows))
	for _, row := range rows {
		out.Array(2)
		out.Int(int64(row.slot))
		out.Map(len(slotMetrics))
		for i, name := range slotMetrics {
			fields{out}.number(name, row.values[i])
		}
	}
	return nil
}
