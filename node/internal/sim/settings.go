package sim

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// An operator changes the cluster-wide settings and users during each round, through any node. It gives
// one setting ever higher values. And it makes users of new names, changes them, and deletes them for good.

const (
	settingsPause = time.Second
	// countedSetting has no effect on the simulation.
	countedSetting = "acllog-max-len"
	firstCount     = 128 // its default
)

// ErrSettings is a breach of what the manual says of cluster-wide settings.
var ErrSettings = errors.New("a cluster-wide change was lost, or a deleted user came back")

// ledger is what the operator knows. Only one goroutine uses it at a time.
type ledger struct {
	steps int
	// counts are the values that the setting may have: the last that was acknowledged, and those of unknown outcome since.
	counts []string
	// living is the user that is being worked on. It must exist if sure is set.
	living string
	sure   bool
	// deleted has the ids of the nodes that have confirmed each user's deletion.
	deleted map[string][]string
}

func newLedger() *ledger {
	return &ledger{counts: []string{strconv.Itoa(firstCount)}, living: "u0", deleted: map[string][]string{}}
}

// mayHaveApplied reports whether a change succeeded, or ended without a verdict.
func mayHaveApplied(err error) bool { return codeOf(err) == "" || codeOf(err) == "TIMEOUT" }

// changeSettings is the operator.
func (l *workload) changeSettings() {
	for l.pause(settingsPause) {
		all := l.machines()
		l.changeOne(all[l.random.IntN(len(all))])
		l.checkStayDeleted(all[l.random.IntN(len(all))])
	}
}

func (w *world) changeOne(through *machine) {
	book := w.ledger
	book.steps++
	switch w.random.IntN(3) {
	case 0:
		count := strconv.Itoa(firstCount + book.steps)
		_, err := w.do(through.addr(), "CONFIG", "CLUSTER-SET", countedSetting, count)
		if err == nil {
			book.counts = nil
		}
		if mayHaveApplied(err) {
			book.counts = append(book.counts, count)
		}
	case 1:
		_, err := w.do(through.addr(), "ACL", "CLUSTER-SETUSER", book.living, "on", fmt.Sprint("~", book.steps))
		book.sure = book.sure || err == nil
	default:
		w.deleteLiving(through)
	}
}

func (w *world) deleteLiving(through *machine) {
	book := w.ledger
	known, _ := w.do(through.addr(), "CLUSTER", "NODES") // without it, no node counts as having confirmed
	reply, err := w.do(through.addr(), "ACL", "CLUSTER-DELUSER", book.living)
	book.sure = book.sure && !mayHaveApplied(err)
	if err != nil {
		return
	}
	var confirmed []string
	for _, m := range w.machines() {
		// The reply names the nodes that were missed.
		if id := m.id(); id != "" && strings.Contains(known, id) && !strings.Contains(reply, id) {
			confirmed = append(confirmed, id)
		}
	}
	book.deleted[book.living], book.living = confirmed, fmt.Sprint("u", book.steps)
}

// usersOf returns a node's id with its users, both from one process.
func (w *world) usersOf(m *machine) (id string, users []string, err error) {
	c, err := w.dial(m.addr())
	if err != nil {
		return "", nil, err
	}
	defer c.Close()
	if id, err = c.do(timeout, "CLUSTER", "MYID"); err != nil {
		return "", nil, err
	}
	reply, err := c.do(timeout, "ACL", "USERS")
	return id, strings.Fields(reply), err
}

// checkStayDeleted holds while faults last: a node that has confirmed a deletion never has that user again.
func (w *world) checkStayDeleted(m *machine) {
	id, users, _ := w.usersOf(m) // a node that does not answer has no users
	for _, user := range users {
		if slices.Contains(w.ledger.deleted[user], id) {
			w.fail(fmt.Errorf("%w: %s has the user %s again", ErrSettings, m.name, user))
		}
	}
}

// checkSettings waits until all nodes go by the same settings and users, and checks those.
func (w *world) checkSettings() {
	book := w.ledger
	var count string
	var users []string
	w.awaitAll(func() error {
		var first string
		for i, m := range w.machines() {
			setting, settingErr := w.do(m.addr(), "CONFIG", "GET", countedSetting)
			list, listErr := w.do(m.addr(), "ACL", "LIST")
			if err := errors.Join(settingErr, listErr); err != nil {
				return err
			}
			if i == 0 {
				first, users = setting+list, strings.Fields(list)
				count = strings.Fields(setting)[3] // after the name, and the lengths of both
			} else if setting+list != first {
				return fmt.Errorf("%s has other settings or users than the first node", m.name)
			}
		}
		return nil
	})
	if !slices.Contains(book.counts, count) {
		w.fail(fmt.Errorf("%w: %s is %s, and none of %v", ErrSettings, countedSetting, count, book.counts))
	}
	if book.sure && !slices.Contains(users, book.living) {
		w.fail(fmt.Errorf("%w: user %s is missing", ErrSettings, book.living))
	}
	for _, user := range users {
		if _, deleted := book.deleted[user]; deleted {
			w.fail(fmt.Errorf("%w: user %s is back", ErrSettings, user))
		}
	}
}
