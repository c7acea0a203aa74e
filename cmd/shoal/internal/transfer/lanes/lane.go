// Package lanes writes to a Shoal exactly once, through failovers, slot moves and broken connections.
//
// Each Lane has at most one batch under way, which is sent again until it is answered. The server commits a batch
// together with the lane's new offset, and so knows a repeat. Meanwhile the lane gathers its next batch. So writes keep
// their order within a lane, and none between lanes.
package lanes

import (
	"strconv"
	"time"

	"github.com/shoal-cache/shoal/cmd/shoal/internal/transfer/remote"
	"github.com/shoal-cache/shoal/slots"
	"github.com/shoal-cache/shoal/store"
)

// Lane is the keys that one database has in one slot: the most that a cluster can change atomically.
type Lane int32

// Count is the number of Lanes: one for each slot of database 0, and one for each other database.
const Count = slots.Count + store.MaxDatabases

// Of returns the Lane of a key.
func Of(database int, key []byte) Lane {
	if database != 0 {
		return Lane(slots.Count + database)
	}
	return Lane(slots.Of(key))
}

// Database returns the Lane's database.
func (l Lane) Database() int { return max(int(l)-slots.Count, 0) }

// Slot returns the slot whose master has the Lane.
func (l Lane) Slot() int {
	if database := l.Database(); database != 0 {
		return store.DatabaseSlot(database)
	}
	return int(l)
}

// Write is a command whose keys all lie in one Lane. FLUSHDB empties that Lane.
type Write struct {
	Lane Lane
	Args [][]byte
}

// batch is commands as IMPORT.APPLY takes them.
type batch struct {
	begun  bool
	due    bool  // it is to be sent as soon as its lane is free
	round  int64 // the Writer's, when it was begun
	words  int
	data   []byte // the words, in RESP, and then the keys of a pack that may still grow
	packed int    // how many bytes those keys take
	offset int64  // of the source, after its last write
}

// packWords is the count 0, and the pack.
const packWords = 2

// appendTo appends the batch with all of it in words.
func (b *batch) appendTo(dst []byte) []byte {
	start := len(b.data) - b.packed
	if dst = append(dst, b.data[:start]...); b.packed > 0 {
		dst = appendWord(appendNumber(dst, 0), b.data[start:])
	}
	return dst
}

// allWords counts what appendTo appends.
func (b *batch) allWords() int { return b.words + min(b.packed, 1)*packWords }

// appendCommand appends a command as a batch has it, which is in one more word than it has arguments.
func appendCommand(dst []byte, args [][]byte) []byte {
	dst = appendNumber(dst, int64(len(args)))
	for _, arg := range args {
		dst = appendWord(dst, arg)
	}
	return dst
}

func appendWord[S string | []byte](dst []byte, word S) []byte {
	// Writing the lengths is much of an import's work, and nearly all are short.
	switch n := len(word); {
	case n < 10:
		dst = append(dst, '$', '0'+byte(n), '\r', '\n')
	case n < 100:
		dst = append(dst, '$', '0'+byte(n/10), '0'+byte(n%10), '\r', '\n')
	case n < 1000:
		dst = append(dst, '$', '0'+byte(n/100), '0'+byte(n/10%10), '0'+byte(n%10), '\r', '\n')
	default:
		dst = append(strconv.AppendInt(append(dst, '$'), int64(n), 10), '\r', '\n')
	}
	return append(append(dst, word...), '\r', '\n')
}

func appendNumber(dst []byte, n int64) []byte {
	if 0 <= n && n < 10 {
		return append(dst, '$', '1', '\r', '\n', '0'+byte(n), '\r', '\n')
	}
	var digits [20]byte
	return appendWord(dst, strconv.AppendInt(digits[:0], n, 10))
}

// opened is the offset of a lane after its first batch.
const opened = 1

// state is what a Writer knows of a Lane.
type state struct {
	waiting batch
	// routed says that it is with a link or among the stranded, and will be sent without more ado.
	routed bool
	used   bool
	lane   Lane

	sent      batch
	committed int64     // the offset that the server is known to have
	failures  int64     // as the server has counted them
	troubled  time.Time // since when sent has been failing
}

// cut settles what is to be sent, unless an earlier batch is still unanswered.
func (s *state) cut() {
	switch {
	case s.sent.begun:
	case s.committed == 0:
		// The first batch is empty. The server accepts it at any time, so a late repeat must do no harm.
		s.sent = batch{offset: opened}
	default:
		s.sent, s.waiting = s.waiting, batch{}
		// The writes of a snapshot have no offset of their own, and a numbered database may have several sources.
		s.sent.offset = max(s.sent.offset, s.committed+1)
	}
	s.sent.begun = true
}

// appendRequest appends the IMPORT.APPLY for the batch that was cut.
func (s *state) appendRequest(dst []byte, id, at int64) []byte {
	const headWords = 8
	dst = append(strconv.AppendInt(append(dst, '*'), int64(headWords+s.sent.allWords()), 10), '\r', '\n')
	dst = appendWord(appendWord(dst, "IMPORT.APPLY"), remote.KeyIn(s.lane.Slot()))
	for _, n := range [...]int64{int64(s.lane.Database()), id, s.committed, s.sent.offset, Hold.Milliseconds(), at} {
		dst = appendNumber(dst, n)
	}
	return s.sent.appendTo(dst)
}
