package migration

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/shoal-cache/shoal/gossip"
	"github.com/shoal-cache/shoal/node/internal/cluster/slotlist"
	"github.com/shoal-cache/shoal/node/internal/cluster/state"
	"github.com/shoal-cache/shoal/node/internal/slotset"
	"github.com/shoal-cache/shoal/slots"
	"github.com/shoal-cache/shoal/store"
)

// This file carries out CLUSTER MIGRATION IMPORT. The order is in the target's log,
// so a new master goes on with it.

const (
	maxImports = 64
	maxHistory = 128
	// giveUpAfter is how long an order may go without progress.
	giveUpAfter = time.Minute
)

// State is how far a Task is.
type State string

// The states of a Task.
const (
	Waiting   State = "none"
	Running   State = "running"
	Completed State = "completed"
	Canceled  State = "canceled"
	Failed    State = "failed"
)

// Task is this node's account of an order to move slots.
type Task struct {
	ID           string
	Slots        []slots.Range
	Importing    bool
	Source, Dest string // nodes
	State        State
	LastError    string
	Retries      int

	Created, Started, Ended time.Time
	// Paused is the longest that the source kept commands waiting.
	Paused time.Duration

	leaderEpoch state.LeaderEpoch // in which the node last worked on it
}

// overtaken reports whether the node has lost track of a task, since it has not been the
// master all along. Another master may have ended it.
func (t *Task) overtaken(now state.LeaderEpoch) bool {
	unfinished := t.State == Waiting || t.State == Running
	return unfinished && (t.leaderEpoch != now || now == state.LeaderEpoch{})
}

// bySource sorts the wanted slots that the shard lacks by their owners.
func bySource(s *state.State, wanted []slots.Range) map[string][]slots.Range {
	sources := map[string][]slots.Range{}
	for slot := range each(wanted) {
		if s.View.Slots.Has(slot) {
			continue
		}
		owner := s.Topology.Owner(slot)
		if ranges := sources[owner]; len(ranges) > 0 && ranges[len(ranges)-1].Last == slot-1 {
			ranges[len(ranges)-1].Last = slot
		} else {
			sources[owner] = append(ranges, slots.Range{First: slot, Last: slot})
		}
	}
	return sources
}

// Import orders the shard to fetch slots from their owners, and returns the order's id.
func (m *Mover) Import(wanted *slots.Set) (string, error) {
	order := slotlist.Import{ID: gossip.NewID(), Slots: wanted.Ranges(), Created: time.Now().UnixMilli()}
	return order.ID, m.asMaster(func(r *masterRole) error {
		s := r.cluster.State()
		for slot := range each(order.Slots) {
			switch {
			// A slot that was just given away is held until its keys are dropped, and the import waits for that.
			case s.View.Slots.Has(slot) || s.Topology.Owner(slot) == r.shard:
				return errors.New("this node is already the owner of the slot range")
			case s.Topology.Owner(slot) == "":
				return fmt.Errorf("slot %d has no owner; use CLUSTER ADDSLOTS", slot)
			}
		}
		if err := r.checkRoom(store.Load{}, *wanted); err != nil {
			return err
		}
		return r.editor.EditImports(func(orders []slotlist.Import) ([]slotlist.Import, error) {
			for _, earlier := range orders {
				for slot := range each(earlier.Slots) {
					if wanted.Has(slot) {
						return nil, fmt.Errorf("slot %d is being imported already, by task %s", slot, earlier.ID)
					}
				}
			}
			if len(orders) == maxImports {
				return nil, fmt.Errorf("a shard takes at most %d imports at once", maxImports)
			}
			return append(orders, order), nil
		})
	})
}

// Cancel withdraws the orders that match, and returns how many. Batches that have arrived stay.
func (m *Mover) Cancel(match func(id string) bool) (int, error) {
	if s := m.cluster.State(); !slices.ContainsFunc(s.Owned.Imports, func(order slotlist.Import) bool { return match(order.ID) }) {
		return 0, nil
	}
	return m.finish(match, Canceled)
}

func (m *Mover) finish(match func(id string) bool, outcome State) (int, error) {
	var ended []slotlist.Import
	err := m.editor.EditImports(func(orders []slotlist.Import) ([]slotlist.Import, error) {
		return slices.DeleteFunc(orders, func(order slotlist.Import) bool {
			if match(order.ID) {
				ended = append(ended, order)
				m.noteImport(order, func(*Task) {}) // so that it never goes missing from Tasks
			}
			return match(order.ID)
		}), nil
	})
	if err != nil {
		return 0, err
	}
	for _, order := range ended {
		m.noteImport(order, func(t *Task) { t.State, t.Ended = outcome, time.Now() })
	}
	return len(ended), nil
}

// keepImporting carries out the shard's orders, oldest first.
func (r *masterRole) keepImporting() {
	var failingSince time.Time // zero unless the last try has failed
	for r.ctx.Err() == nil {
		s := r.cluster.State()
		if len(s.Owned.Imports) == 0 {
			select {
			case <-s.Changed():
			case <-r.ctx.Done():
			}
			failingSince = time.Time{}
			continue
		}
		order := s.Owned.Imports[0]
		err := r.advance(s, order)
		if err == nil {
			failingSince = time.Time{}
			continue
		}
		if failingSince.IsZero() {
			failingSince = time.Now() // not since the last batch: a big slot may have been on its way for long
		}
		r.noteImport(order, func(t *Task) { t.LastError, t.Retries = err.Error(), t.Retries+1 })
		if sleep(r.ctx, retryPause) && time.Since(failingSince) > giveUpAfter {
			r.logger.Warn("gave up importing slots", "task", order.ID, "error", err)
			_, _ = r.finish(func(id string) bool { return id == order.ID }, Failed) // or else the next master tries
			failingSince = time.Time{}
		}
	}
}

// advance fetches one batch of an order, or completes it.
func (r *masterRole) advance(s *state.State, order slotlist.Import) error {
	for source, wanted := range bySource(s, order.Slots) {
		if source == "" {
			return fmt.Errorf("slot %d has no owner; use CLUSTER ADDSLOTS", wanted[0].First)
		}
		master, _ := s.Master(source)
		r.noteImport(order, func(t *Task) {
			t.Source = master.ID
			if t.State == Waiting {
				t.State, t.Started = Running, time.Now()
			}
		})
		return r.fetch(source, order.ID, wanted)
	}
	r.logger.Info("imported slots", "task", order.ID, "slots", order.Ordered())
	_, err := r.finish(func(id string) bool { return id == order.ID }, Completed)
	return err
}

func (m *Mover) noteImport(order slotlist.Import, change func(*Task)) {
	m.note(Task{
		ID: order.ID, Slots: order.Ordered(), Importing: true, Dest: m.cluster.ID(), State: Waiting, Created: time.UnixMilli(order.Created),
	}, func(t *Task) {
		t.leaderEpoch = m.cluster.State().LeaderEpoch()
		change(t)
	})
}

// noteSent records the source's side of a batch. The source hears only of what it gave, so its tasks are always complete.
func (m *Mover) noteSent(task, dest string, batch []slots.Range, paused time.Duration) {
	if task == "" {
		return
	}
	now := time.Now()
	m.note(Task{ID: task, Source: m.cluster.ID(), Dest: dest, State: Completed, Created: now, Started: now}, func(t *Task) {
		given := slotset.Of(slices.Concat(t.Slots, batch))
		t.Slots, t.Ended, t.Paused = given.Ranges(), now, max(t.Paused, paused)
	})
}

func (m *Mover) note(fresh Task, change func(*Task)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	i := slices.IndexFunc(m.mu.history, func(t *Task) bool { return t.ID == fresh.ID })
	if i < 0 {
		m.mu.history = append(m.mu.history[max(0, len(m.mu.history)+1-maxHistory):], &fresh)
		i = len(m.mu.history) - 1
	}
	change(m.mu.history[i])
}

// Tasks returns the orders that this node knows of, newest first.
func (m *Mover) Tasks() []Task {
	s := m.cluster.State()
	if s.IsMaster() {
		for _, order := range s.Owned.Imports {
			m.noteImport(order, func(*Task) {})
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	var tasks []Task
	for _, t := range slices.Backward(m.mu.history) {
		if !t.overtaken(s.LeaderEpoch()) {
			tasks = append(tasks, *t)
		}
	}
	return tasks
}
