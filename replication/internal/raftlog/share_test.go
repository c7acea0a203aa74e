package raftlog

import (
	"bytes"
	"testing"

	"github.com/hashicorp/raft"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/replication/internal/entry"
	"github.com/shoal-cache/shoal/replication/internal/frame"
)

func TestFragmentsAreKeptOnceAndOutliveTheirRecord(t *testing.T) {
	const first, last = 2, 11
	fragment := func(index uint64) *raft.Log {
		data := frame.AppendUints(entry.Header(nil, entry.Fragment, 1), 1, (index-first)*entry.MaxBody, (last-first+1)*entry.MaxBody)
		return &raft.Log{Index: index, Term: 1, Data: append(data, bytes.Repeat([]byte{byte(index)}, entry.MaxBody)...)}
	}
	l, reader := filled(t, first-1), entry.NewReader(0)
	for index := uint64(first); index <= last; index++ {
		e := fragment(index)
		require.NoError(t, l.StoreLog(e))
		kind, body, _ := entry.Open(e)
		require.NoError(t, reader.Read(kind, body, func(uint64, []byte) error { return nil }))
		if !reader.Between() {
			l.SetAmid(index, reader.Share())
			assert.Less(t, cap(l.newest().data), 100, "the log's own copy is gone")
			assert.Equal(t, index, l.Passed())
			assert.EqualValues(t, first-1, l.Needed())
		}
	}
	pin, _ := l.Pin()
	assert.EqualValues(t, first-1, l.Passed(), "a copy that is under way needs them")
	pin.Release()

	l.SetApplied(last, 1)
	for index := uint64(first); index <= last; index++ {
		var got raft.Log
		require.NoError(t, l.GetLog(index, &got))
		l.Trim(index)
		require.True(t, bytes.Equal(fragment(index).Data, got.Data), "entry %d", index)
	}
}
