package operate

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/shoal-cache/shoal/cmd/shoal/internal/balance"
	"github.com/shoal-cache/shoal/slots"
)

// Load is measured in loadWindows of loadWindow each.
const (
	loadWindows = 6
	loadWindow  = 500 * time.Millisecond
)

// usage is what every slot holds and has cost.
type usage struct{ keys, bytes, cpu []int64 }

func (o *Operator) usage(ctx context.Context, nodes []node) (usage, error) {
	u := usage{make([]int64, slots.Count), make([]int64, slots.Count), make([]int64, slots.Count)}
	for _, n := range nodes {
		if len(n.slots) == 0 {
			continue
		}
		reply, err := o.ask(ctx, n.addr(), "CLUSTER", "SLOT-STATS", "SLOTSRANGE", "0", strconv.Itoa(slots.Count-1))
		if err != nil {
			return u, err
		}
		rows, _ := reply.List()
		for _, row := range rows {
			cells, _ := row.List()
			if len(cells) != 2 {
				return u, fmt.Errorf("cannot read the slot statistics of %s", n)
			}
			slot, slotErr := cells[0].Int()
			fields, err := pairs(cells[1])
			if err != nil || slotErr != nil || slot < 0 || slot >= slots.Count {
				return u, fmt.Errorf("cannot read the slot statistics of %s", n)
			}
			for name, into := range map[string][]int64{"key-count": u.keys, "memory-bytes": u.bytes, "cpu-usec": u.cpu} {
				into[slot], _ = strconv.ParseInt(fields[name], 10, 64) // a missing figure counts as 0
			}
		}
	}
	return u, nil
}

func sum(weight []int64, ranges []slots.Range) (total int64) {
	for _, slot := range expand(ranges) {
		total += weight[slot]
	}
	return total
}

type move struct {
	from, to node
	slots    []slots.Range
}

// withoutSpares leaves out the spares, which CLUSTER NODES lists as masters. One that was given slots
// would be a shard with no replica. They are kept if no other master stays.
func (o *Operator) withoutSpares(ctx context.Context, nodes []node, leaving func(node) bool) ([]node, error) {
	v, _, err := o.overview(ctx)
	if err != nil {
		return nil, err
	}
	spares := map[string]bool{}
	for _, s := range v.Shards {
		for _, n := range s.Nodes {
			spares[n.ID] = n.Spare
		}
	}
	rest := slices.DeleteFunc(slices.Clone(nodes), func(n node) bool { return spares[n.id] })
	if !slices.ContainsFunc(rest, func(n node) bool { return n.isMaster() && !n.failed && !leaving(n) }) {
		return nodes, nil
	}
	return rest, nil
}

// evenOut plans the moves among the masters. The measure is "slots", "memory" or "load".
func (o *Operator) evenOut(ctx context.Context, nodes []node, measure string, leaving func(node) bool) ([]move, error) {
	masters := slices.DeleteFunc(slices.Clone(nodes), func(n node) bool { return !n.isMaster() || n.failed && len(n.slots) == 0 })
	var shards []balance.Shard
	for _, n := range masters {
		shards = append(shards, balance.Shard{Slots: expand(n.slots), Leaving: leaving(n)})
	}
	if !slices.ContainsFunc(shards, func(s balance.Shard) bool { return !s.Leaving }) {
		return nil, errors.New("no master would be left to take the slots")
	}
	weight, tolerance, err := o.weigh(ctx, nodes, shards, measure)
	if err != nil {
		return nil, err
	}
	var moves []move
	for _, m := range balance.Plan(shards, weight, tolerance) {
		moves = append(moves, move{masters[m.From], masters[m.To], m.Slots})
	}
	return moves, nil
}

// weigh returns the weight of each slot, and the part of its share by which a shard may be off.
func (o *Operator) weigh(ctx context.Context, nodes []node, shards []balance.Shard, measure string) (weight []int64, tolerance float64, err error) {
	switch strings.ToLower(measure) {
	case "slots":
		return slices.Repeat([]int64{1}, slots.Count), 0, nil
	case "memory":
		u, err := o.usage(ctx, nodes)
		return u.bytes, 0.02, err
	case "load":
		const tolerance = 0.1
		windows, err := o.measureLoad(ctx, nodes)
		if err != nil {
			return nil, 0, err
		}
		if windows, weight = balance.Steady(windows); !balance.Uneven(shards, windows, tolerance) {
			clear(weight) // so nothing moves
		}
		return weight, tolerance, nil
	}
	return nil, 0, fmt.Errorf("--by is slots, memory or load, not %q", measure)
}

// measureLoad returns the time that each slot's commands took, in each window.
func (o *Operator) measureLoad(ctx context.Context, nodes []node) (windows [][]int64, err error) {
	before, err := o.usage(ctx, nodes)
	if err != nil {
		return nil, err
	}
	fmt.Fprintf(o.Out, "Measuring the load for %s.\n", loadWindows*loadWindow)
	for began := time.Now(); len(windows) < loadWindows; {
		if err := sleep(ctx, time.Until(began.Add(loadWindow))); err != nil {
			return nil, err
		}
		began = time.Now()
		after, err := o.usage(ctx, nodes)
		if err != nil {
			return nil, err
		}
		window := make([]int64, slots.Count)
		for slot := range window {
			window[slot] = max(after.cpu[slot]-before.cpu[slot], 0)
		}
		windows, before = append(windows, window), after
	}
	return windows, nil
}

// show prints the moves of a plan.
func (o *Operator) show(moves []move, u usage) {
	const shownRanges = 4
	if len(moves) == 0 {
		fmt.Fprintln(o.Out, "No slot needs to move.")
		return
	}
	o.table("FROM\tTO\tSLOTS\tKEYS\tBYTES\tRANGES", func(table io.Writer) {
		for _, m := range moves {
			var ranges []string
			for _, r := range m.slots[:min(shownRanges, len(m.slots))] {
				ranges = append(ranges, r.String())
			}
			if more := len(m.slots) - shownRanges; more > 0 {
				ranges = append(ranges, fmt.Sprintf("and %d more", more))
			}
			fmt.Fprintf(table, "%s\t%s\t%d\t%d\t%s\t%s\n", m.from, m.to, len(expand(m.slots)),
				sum(u.keys, m.slots), humanize.IBytes(uint64(sum(u.bytes, m.slots))), strings.Join(ranges, " "))
		}
	})
}
