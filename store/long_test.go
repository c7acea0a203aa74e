package store_test

import (
	"bytes"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/store"
)

// draftJournal takes long records bit by bit.
type draftJournal struct {
	journal
	drafted int
}

func (j *draftJournal) Draft() (add func([]byte), end func() uint64) {
	var record []byte
	add = func(p []byte) { record, j.drafted = append(record, p...), j.drafted+len(p) }
	return add, func() uint64 { return j.Append(record) }
}

// spoiler is a Host that ruins the parts of arguments that it is given.
type spoiler struct {
	store.Host
	spent int
}

func (*spoiler) Impatient() bool     { return false }
func (*spoiler) ScriptMemory() int64 { return 64 << 20 }

func (s *spoiler) Spent(part []byte) {
	clear(part)
	s.spent += len(part)
}

func TestLongRecordGoesToTheJournalAsItIsMade(t *testing.T) {
	const size = 1 << 20
	for _, c := range []struct {
		line   string
		spends bool
	}{
		{"SET k BIG PX 5000", true},
		{"APPEND k BIG", true},
		{"HSET k a BIG b small c BIG", true},
		{"RPUSH k small BIG", true},
		{"MSET k BIG j 1 k 2", false},
		{"SET BIG v", false},
		{"RPUSH BIG v", false},
		{`EVAL "for i=1,2 do redis.call('rpush',KEYS[1],ARGV[1]) end" 1 k BIG`, false},
	} {
		t.Run(c.line, func(t *testing.T) {
			run := func(j store.Journal, host store.Host) {
				client := connect(t, newStore(t, store.Options{}), j)
				client.session.Host = host
				reply := client.do("%s", strings.ReplaceAll(c.line, "BIG", strings.Repeat("big.", size/4)))
				require.NotContains(t, reply, "-ERR")
			}
			var plain journal
			var drafts draftJournal
			var host spoiler
			run(&plain, nil)
			run(&drafts, &host)
			require.Len(t, drafts.records, 1)
			assert.True(t, bytes.Equal(plain.records[0], drafts.records[0]), "the record is the same either way")
			assert.Equal(t, len(plain.records[0]), drafts.drafted)
			assert.Equal(t, c.spends, host.spent > size*9/10)
		})
	}
}
