package transport

import (
	"math"
	"time"

	"github.com/hashicorp/raft"

	"github.com/shoal-cache/shoal/replication/internal/frame"
	"github.com/shoal-cache/shoal/replication/internal/roster"
)

// The first field of a request. The hello that opened the connection named the
// version, the sender and the receiver.
const (
	callAppend = iota + 1
	callPreVote
	callVote
	callTimeoutNow
)

// request is any Raft call. For votes, last is the end of the candidate's log;
// for appends, it is the entry before the first one sent.
type request struct {
	call     uint64
	term     uint64
	last     roster.Position
	transfer bool // votes: the leader of the term before has stopped serving

	commit  uint64
	floor   uint64 // every member has the entries up to here
	await   uint64 // apply up to here before answering, if that is quick
	inSync  bool   // the leader counts the receiver as a full replica
	entries []*raft.Log

	// These are only for a member that understands them. One that does not ignores them.
	cover   cover         // for a witness
	promise time.Duration // how long a promise the leader asks for; 0 for a whole timeout
}

// maxCopied is the most data that a request copies into its buffer, which each connection keeps.
const maxCopied = 128 << 10

// encode appends the request's bytes to parts. The first part begins with dst. The
// data of an entry that does not fit under maxCopied is a part of its own, and not a copy.
func (r *request) encode(parts [][]byte, dst []byte) [][]byte {
	dst = frame.AppendUints(dst, r.call, r.term, r.last.Term, r.last.Index, frame.Bit(r.transfer),
		r.commit, r.floor, r.await, frame.Bit(r.inSync), uint64(len(r.entries)))
	room := maxCopied
	for _, l := range r.entries {
		dst = frame.AppendLogHeader(dst, l)
		if len(l.Data) <= room {
			dst, room = append(dst, l.Data...), room-len(l.Data)
		} else {
			parts, dst = append(parts, dst, l.Data), dst[len(dst):]
		}
	}
	if r.cover != (cover{}) || r.promise != 0 {
		dst = frame.AppendUints(dst, r.cover.replica, r.cover.match)
	}
	if r.promise != 0 {
		dst = frame.AppendUints(dst, uint64(r.promise))
	}
	if len(dst) > 0 {
		parts = append(parts, dst)
	}
	return parts
}

func parseRequest(payload []byte) (request, error) {
	f := frame.Fields{Rest: payload}
	r := request{
		call: f.Uint(), term: f.Uint(), last: roster.Position{Term: f.Uint(), Index: f.Uint()}, transfer: f.Bool(),
		commit: f.Uint(), floor: f.Uint(), await: f.Uint(), inSync: f.Bool(),
	}
	n := f.Uint()
	if n > MaxEntries {
		return r, frame.ErrDamaged
	}
	logs := make([]raft.Log, n)
	r.entries = make([]*raft.Log, n)
	for i := range logs {
		logs[i] = f.Log()
		r.entries[i] = &logs[i]
	}
	if len(f.Rest) > 0 {
		r.cover = cover{replica: f.Uint(), match: f.Uint()}
	}
	if len(f.Rest) > 0 {
		r.promise = time.Duration(min(f.Uint(), math.MaxInt64))
	}
	return r, f.Err()
}

type response struct {
	term uint64
	ok   bool

	// For appends only.
	lastIndex  uint64
	noBackoff  bool
	applied    uint64
	promise    time.Duration // for how long the sender will vote for nobody
	durability roster.Durability
}

func (r *response) append(dst []byte) []byte {
	return frame.AppendUints(dst, r.term, frame.Bit(r.ok), r.lastIndex, frame.Bit(r.noBackoff),
		r.applied, uint64(r.promise), uint64(r.durability))
}

func parseResponse(payload []byte) (response, error) {
	f := frame.Fields{Rest: payload}
	r := response{
		term: f.Uint(), ok: f.Bool(), lastIndex: f.Uint(), noBackoff: f.Bool(),
		applied: f.Uint(), promise: time.Duration(f.Uint()), durability: roster.Durability(f.Uint()),
	}
	return r, f.Err()
}
