package operate

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/shoal-cache/shoal/slots"
)

// order is all that one master imports.
type order struct {
	to    node
	slots []slots.Range
	task  string
}

// carry orders the moves from the servers, and watches them arrive.
func (o *Operator) carry(ctx context.Context, moves []move, u usage) error {
	if len(moves) == 0 {
		return nil
	}
	var orders []*order
	for _, m := range moves {
		i := slices.IndexFunc(orders, func(ord *order) bool { return ord.to.id == m.to.id })
		if i < 0 {
			i, orders = len(orders), append(orders, &order{to: m.to})
		}
		orders[i].slots = append(orders[i].slots, m.slots...)
	}
	for i, ord := range orders {
		if err := o.place(ctx, ord); err != nil {
			for _, placed := range orders[:i] {
				_, undoErr := o.ask(context.WithoutCancel(ctx), placed.to.addr(), "CLUSTER", "MIGRATION", "CANCEL", "ID", placed.task)
				err = errors.Join(err, undoErr)
			}
			return err
		}
	}
	err := o.watch(ctx, orders, u)
	if ctx.Err() != nil {
		return errors.New("stopped watching; the servers finish the move by themselves, unless the targets get CLUSTER MIGRATION CANCEL ALL")
	}
	return err
}

func (o *Operator) place(ctx context.Context, ord *order) error {
	reply, err := o.ask(ctx, ord.to.addr(), append([]string{"CLUSTER", "MIGRATION", "IMPORT"}, bounds(ord.slots)...)...)
	if err == nil {
		ord.task, err = reply.Text()
	}
	return err
}

// slotBytes stands for the work of moving an empty slot, so that the bar also moves for those.
const slotBytes = 64

func (o *Operator) watch(ctx context.Context, orders []*order, u usage) error {
	var all []slots.Range
	for _, ord := range orders {
		all = append(all, ord.slots...)
	}
	count, keys, bytes := len(expand(all)), sum(u.keys, all), sum(u.bytes, all)
	screen := o.screen()
	bar := progressbar.NewOptions64(bytes+int64(count)*slotBytes, progressbar.OptionSetWriter(screen),
		progressbar.OptionSetWidth(20), progressbar.OptionSetPredictTime(true), progressbar.OptionThrottle(100*time.Millisecond))
	began := time.Now()
	for heard := began; ; {
		arrived, finished, err := o.check(ctx, orders)
		switch {
		case err == nil:
			heard = time.Now()
			bar.Describe(fmt.Sprintf("%d/%d keys, %s/%s", sum(u.keys, arrived), keys,
				humanize.IBytes(uint64(sum(u.bytes, arrived))), humanize.IBytes(uint64(bytes))))
			_ = bar.Set64(sum(u.bytes, arrived) + int64(len(expand(arrived)))*slotBytes) // the move does not depend on the terminal
		case errors.As(err, &stoppedError{}) || time.Since(heard) > agreeTimeout:
			fmt.Fprintln(screen)
			return err
		}
		if finished {
			fmt.Fprintln(screen)
			fmt.Fprintf(o.Out, "Moved %d slots with %d keys (%s) in %s.\n", count, keys, humanize.IBytes(uint64(bytes)), time.Since(began).Round(time.Millisecond))
			return nil
		}
		if err := sleep(ctx, pollPause); err != nil {
			return err
		}
	}
}

// screen returns where the progress bar is drawn. It redraws one line, which only a terminal can show.
func (o *Operator) screen() io.Writer {
	if file, ok := o.Progress.(*os.File); ok && term.IsTerminal(int(file.Fd())) {
		return file
	}
	return io.Discard
}

// stoppedError reports an order that the servers no longer work on.
type stoppedError struct{ text string }

func (e stoppedError) Error() string { return e.text }

// check returns the slots that have arrived, and whether all is done.
func (o *Operator) check(ctx context.Context, orders []*order) (arrived []slots.Range, finished bool, err error) {
	nodes, err := o.look(ctx)
	if err != nil {
		return nil, false, err
	}
	finished = true
	var shortfalls []error
	for _, ord := range orders {
		ord.follow(nodes)
		here := intersect(ord.slots, ord.to.slots)
		arrived = append(arrived, here...)
		state, err := o.state(ctx, ord)
		whole := len(expand(here)) == len(expand(ord.slots))
		switch {
		case err != nil:
			return nil, false, err
		case state == taskRunning:
			finished = false
		case whole:
		case state == taskUnknown:
			return nil, false, fmt.Errorf("%s no longer knows the move, and has only %d of its %d slots; another move may have taken the rest",
				ord.to, len(expand(here)), len(expand(ord.slots)))
		default:
			gone, err := o.takenAway(ctx, ord)
			if err != nil {
				return nil, false, err
			}
			if gone == 0 {
				finished = false // the node that was asked has yet to hear of the last batch
				continue
			}
			shortfalls = append(shortfalls, stoppedError{fmt.Sprintf(
				"all %d slots arrived at %s, but another move has since taken %d of them away; repeat the command once that move has ended",
				len(expand(ord.slots)), ord.to, gone)})
		}
	}
	if finished && len(shortfalls) > 0 {
		return nil, false, errors.Join(shortfalls...)
	}
	return arrived, finished, nil
}

// follow brings the order's target up to date. After a failover the old master is listed as a replica of the new one.
func (ord *order) follow(nodes []node) {
	if i := slices.IndexFunc(nodes, func(n node) bool { return n.id == ord.to.id }); i >= 0 {
		ord.to = nodes[i]
	}
	if i := slices.IndexFunc(nodes, func(n node) bool { return n.id == ord.to.master }); i >= 0 {
		ord.to = nodes[i]
	}
}

// takenAway asks the target itself how many slots of a completed order it no longer has.
func (o *Operator) takenAway(ctx context.Context, ord *order) (int, error) {
	nodes, err := o.nodesSeenBy(ctx, ord.to.addr())
	if err != nil {
		return 0, err
	}
	ord.follow(nodes)
	return len(expand(ord.slots)) - len(expand(intersect(ord.slots, ord.to.slots))), nil
}

type taskState uint8

const (
	taskUnknown taskState = iota // as after a failover, since each master has its own history
	taskRunning
	taskCompleted
)

func (o *Operator) state(ctx context.Context, ord *order) (taskState, error) {
	reply, err := o.ask(ctx, ord.to.addr(), "CLUSTER", "MIGRATION", "STATUS", "ID", ord.task)
	tasks, _ := reply.List()
	if err != nil || len(tasks) == 0 {
		return taskUnknown, err
	}
	task, err := pairs(tasks[0])
	switch state := task["state"]; state {
	case "failed", "canceled":
		return taskUnknown, stoppedError{fmt.Sprintf("the move to %s has %s, and the slots that had not arrived stay where they were. %s", ord.to, state, task["last_error"])}
	case "completed":
		return taskCompleted, err
	}
	return taskRunning, err
}

func intersect(a, b []slots.Range) (both []slots.Range) {
	for _, x := range a {
		for _, y := range b {
			if r := (slots.Range{First: max(x.First, y.First), Last: min(x.Last, y.Last)}); r.Valid() {
				both = append(both, r)
			}
		}
	}
	return both
}
