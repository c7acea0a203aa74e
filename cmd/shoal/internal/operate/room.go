package operate

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/shoal-cache/shoal/slots"
)

// checkRoom asks the target of each move whether all that it is to get fits under its maxmemory.
func (o *Operator) checkRoom(ctx context.Context, moves []move) error {
	var targets []node
	loads := map[string][]string{} // by the target's id
	for _, m := range moves {
		reply, err := o.ask(ctx, m.from.addr(), append([]string{"CLUSTER", "MIGRATION", "WEIGH"}, bounds(m.slots)...)...)
		if err != nil {
			return o.unlessOlder(err, m.from)
		}
		load, err := reply.Text()
		if err != nil {
			return err
		}
		if loads[m.to.id] == nil {
			targets = append(targets, m.to)
		}
		loads[m.to.id] = append(loads[m.to.id], load)
	}
	for _, to := range targets {
		if _, err := o.ask(ctx, to.addr(), append([]string{"CLUSTER", "MIGRATION", "FITS"}, loads[to.id]...)...); err != nil {
			return o.unlessOlder(err, to)
		}
	}
	return nil
}

// unlessOlder lets a plan pass that a node of the first release cannot check. Its target still checks the order.
func (o *Operator) unlessOlder(err error, n node) error {
	if !strings.Contains(err.Error(), "unknown argument") {
		return err
	}
	if o.DryRun {
		fmt.Fprintf(o.Out, "%s runs an older release, so it is not known whether the slots would fit.\n", n)
	}
	return nil
}

// bounds returns the first and last slot of each range, as commands take them.
func bounds(ranges []slots.Range) (words []string) {
	for _, r := range ranges {
		words = append(words, strconv.Itoa(r.First), strconv.Itoa(r.Last))
	}
	return words
}
