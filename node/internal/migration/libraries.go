package migration

import (
	"bytes"

	"github.com/shoal-cache/shoal/node/internal/cluster/state"
	"github.com/shoal-cache/shoal/store"
)

// This file gives a new shard the libraries of functions, with its first batch.
//
// A shard that has slots already is given none. Clients load and delete libraries on each such
// shard themselves, one after the other, and a move in between must not undo what they have done.

func wantsLibraries(s *state.State) bool { return len(s.Owned.Claims) == 0 }

// withLibraries sends the source's libraries before a batch, and again if they have changed.
type withLibraries struct {
	outgoing
	*masterRole
	link *link
	slot int // any of the batch
	sent []byte
}

func (o *withLibraries) sendNews() (size int, appliedSeq uint64, err error) {
	if dump, seq := o.store.DumpLibraries(); !bytes.Equal(dump, o.sent) {
		// Unlike keys, they are of use at the target whether or not it gets the batch.
		if err := o.awaitCommit(seq); err != nil {
			return 0, 0, err
		}
		if err := o.link.sendData(message{Kind: libraries, Slot: o.slot, Image: dump}); err != nil {
			return 0, 0, err
		}
		o.sent = dump
	}
	return o.outgoing.sendNews()
}

// putLibraries writes them through the log, unless another source has given the shard slots meanwhile.
func (r *masterRole) putLibraries(msg message) (seq uint64, err error) {
	err = r.write(msg.Slot, wantsLibraries, func(_ *state.State, env store.Env) (err error) {
		seq, err = r.store.MergeLibraries(msg.Image, env)
		return err
	})
	return seq, err
}
