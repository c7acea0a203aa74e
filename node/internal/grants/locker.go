package grants

import (
	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store"
)

// locker runs functions under the lock of a key, one at a time, and counts as no use of it.
type locker struct {
	session *store.Session
	command *store.Command
	run     func(store.Tx)
}

func newLocker(s *store.Store) *locker {
	l := &locker{session: s.NewSession()}
	spec := store.Command{Name: "grant", Arity: 2, Flags: store.NoTouch, Keys: store.KeyRange{First: 1, Last: 1, Step: 1}}
	l.command = store.Define(spec, func(tx store.Tx, _ [][]byte) error {
		l.run(tx)
		return nil
	})
	return l
}

// with returns the last record that run may have seen.
func (l *locker) with(key Key, env store.Env, run func(store.Tx)) (seq uint64) {
	name := []byte(key.Name)
	l.run = run
	l.session.Select(key.Database)
	return l.session.Exec(l.command, [][]byte{nil, name}, store.SlotOf(key.Database, name), env, new(protocol.Writer)).Seq
}
