package server

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/node/internal/gate"
	"github.com/shoal-cache/shoal/protocol/rdb"
	"github.com/shoal-cache/shoal/replication"
	"github.com/shoal-cache/shoal/slots"
)

const (
	nextBatch   = "FEED NEXT 1000"
	nothingNew  = "[[] [] nil 0 0]"
	errFeedEnds = "-CLUSTERDOWN The feed has ended, since the shard has changed its master"
)

var slotOfK = slots.Of("k")

// follow returns a client whose feed has copied the slot of the key k.
func (r *rig) follow() *peer {
	p := r.dial()
	p.check("FEED START 1 FOLLOW", "")
	p.check(fmt.Sprint("FEED ADD ", slotOfK, " ", slotOfK), "OK")
	require.Contains(r.t, p.do(nextBatch), fmt.Sprintf("[[%d 1 ", slotOfK))
	p.check(nextBatch, nothingNew)
	return p
}

func (r *rig) askForFile() *peer {
	p := r.dial()
	p.check("REPLCONF capa eof rdb-only 1", "OK")
	p.send("SYNC")
	return p
}

// keysInFile reads the rest of the answer to SYNC.
func (p *peer) keysInFile() (keys []string, err error) {
	head, err := p.in.ReadString('\n')
	require.NoError(p.t, err)
	mark, found := strings.CutPrefix(strings.TrimSpace(head), "$EOF:")
	require.True(p.t, found, head)
	all, err := io.ReadAll(p.in)
	require.NoError(p.t, err)
	body, whole := bytes.CutSuffix(all, []byte(mark))
	if !whole {
		return nil, io.ErrUnexpectedEOF
	}
	file := rdb.NewReader(bufio.NewReader(bytes.NewReader(body)))
	for {
		e, err := file.Next()
		if errors.Is(err, io.EOF) {
			return keys, nil
		}
		require.NoError(p.t, err)
		if e.Kind == rdb.Key {
			keys = append(keys, string(e.Name))
		}
	}
}

func TestOnlyWhatHasCommittedLeavesByAFeed(t *testing.T) {
	t.Parallel()
	for _, fate := range []replication.Fate{replication.Committed, replication.Void, replication.Unknown} {
		r := start(t)
		reader := r.follow()
		r.stream.stall()
		r.dial().send("SET k unconfirmed")
		r.untilRecords(1)
		reader.send(nextBatch)
		file := r.askForFile()
		r.untilBlocked(2)
		reader.silent()
		r.until("SYNC comes to the key", func() bool { return locked(r.stream, func() int { return len(r.stream.waiters) }) == 3 })

		r.stream.settle(fate)
		keys, err := file.keysInFile()
		if fate == replication.Committed {
			assert.Contains(t, reader.read(), "unconfirmed")
			assert.Equal(t, []string{"k"}, keys)
		} else {
			reader.expect(errFeedEnds)
			assert.ErrorIs(t, err, io.ErrUnexpectedEOF)
		}
	}
}

func TestFeedSaysWhatItCannotFollow(t *testing.T) {
	t.Parallel()
	r := start(t)
	lost, writer := fmt.Sprintf("[[] [%d] nil 0 0]", slotOfK), r.dial()

	reader := r.follow()
	r.publish(gate.Master, slots.Set{})
	r.publish(gate.Master, allSlots())
	reader.check(nextBatch, lost)
	writer.check("SET k v", "OK")
	reader.check(nextBatch, nothingNew)

	for _, flush := range []string{"FLUSHDB", "FLUSHALL"} {
		reader = r.follow()
		writer.check(flush, "OK")
		reader.check(nextBatch, lost)
	}

	reader = r.follow()
	writer.check("SET k noted", "OK")
	r.stream.edit(func() { r.stream.unleased = true })
	assert.Contains(t, reader.do(nextBatch), "-TRYAGAIN")
	r.stream.edit(func() { r.stream.unleased = false })
	assert.Contains(t, reader.do(nextBatch), "noted")

	reader.check("FEED CHECK 0 k {k}gone", "OK")
	checked := reader.do(nextBatch)
	assert.Contains(t, checked, "{k}gone")
	assert.NotContains(t, checked, "noted")

	r.publish(gate.Replica, allSlots())
	assert.Contains(t, r.dial().do("FEED START 1 ONCE"), "-READONLY")
	keys, _ := r.askForFile().keysInFile()
	assert.Equal(t, []string{"k"}, keys, "a replica answers SYNC")
	r.publish(gate.Master, allSlots())
	reader.check(nextBatch, errFeedEnds)
}

func TestFeedsAreGuardedAndCounted(t *testing.T) {
	t.Parallel()
	r := start(t)
	p := r.dial()
	for line, want := range map[string]string{
		"FEED START 2 ONCE": "version 1 of the feed", "FEED START 1 TWICE": "syntax error", nextBatch: "has no feed",
		"SYNC": "shoal export --follow", "REPLCONF listening-port 1": "Unrecognized",
	} {
		assert.Contains(t, p.do(line), want)
	}
	p.check("FEED START 1 ONCE", "")
	for _, line := range []string{"FEED ADD 5 4", "FEED ADD 0 16384", "FEED ADD 1 2 3", "FEED NEXT 0", "FEED NEXT 999999999", "FEED CHECK 1024 k"} {
		assert.Contains(t, p.do(line), "-ERR", line)
	}
	for range 7 {
		r.follow()
	}
	assert.Contains(t, r.dial().do("FEED START 1 ONCE"), "as many backups")
	p.check("RESET", "RESET")
	assert.Equal(t, "7", p.info("feeds"))

	for _, rules := range []string{"+@all -@admin", "+@all -@dangerous", "+@all db=0"} {
		p.check("ACL SETUSER app reset on nopass ~* "+rules, "OK")
		app := r.dial()
		app.check("AUTH app any", "OK")
		assert.Contains(t, app.do("FEED START 1 ONCE"), "-NOPERM", rules)
		assert.Contains(t, app.do("SYNC"), "-NOPERM", rules)
	}
}
