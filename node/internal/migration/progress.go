package migration

import (
	"slices"
	"time"

	"github.com/shoal-cache/shoal/replication"
)

// This file tells the operator how batches fare.

// Transfers returns the batches that are coming or leaving, oldest first.
func (m *Mover) Transfers() (all []replication.Transfer) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, t := range m.mu.transfers {
		all = append(all, *t)
	}
	return all
}

// track lists the batch that passes over a link, until end is called.
func (m *Mover) track(l *link, offered message, incoming bool) (end func()) {
	t := &replication.Transfer{Kind: "move", Incoming: incoming, Node: l.node, Began: time.Now(), Part: offered.Slots[0].First}
	l.onData = func(msg message) {
		m.mu.Lock()
		defer m.mu.Unlock()
		t.Part, t.Percent, t.Bytes = msg.Slot, max(t.Percent, min(msg.Percent, 100)), t.Bytes+int64(len(msg.Image))
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.mu.transfers = append(m.mu.transfers, t)
	return func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.mu.transfers = slices.DeleteFunc(m.mu.transfers, func(other *replication.Transfer) bool { return other == t })
	}
}

// logFailure says why a batch has failed. It is tried again at once, so a cause that repeats is logged now and then.
func (m *Mover) logFailure(what string, l *link, err error) {
	const repeatAfter = 10 * time.Second
	if err == nil || m.ctx.Err() != nil {
		return
	}
	m.mu.Lock()
	last := &m.mu.lastFailure
	isNews := err.Error() != last.cause || time.Since(last.at) > repeatAfter
	if isNews {
		last.cause, last.at = err.Error(), time.Now()
	}
	m.mu.Unlock()
	if isNews {
		m.logger.Warn(what, "node", l.node, "error", err)
	}
}
