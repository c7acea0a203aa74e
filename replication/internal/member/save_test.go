package member

import (
	"log/slog"
	"testing"
	"time"

	"github.com/hashicorp/raft"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/replication/internal/disk"
	"github.com/shoal-cache/shoal/replication/internal/roster"
	"github.com/shoal-cache/shoal/replication/internal/transfer"
)

const keyVoteTerm = "LastVoteTerm"

// restart reads a state again as a new process would, after a kill.
func restart(t *testing.T, dir string) votes {
	records, err := disk.OpenMemberFiles(disk.OS{}, dir)
	require.NoError(t, err)
	t.Cleanup(records["s"].Close)
	state, err := Load(records["s"], transfer.Nothing{}, roster.SyncAlways)
	require.NoError(t, err)
	t.Cleanup(state.Abandon)
	return votes{&Member{state: state, opts: Options{Timeout: time.Hour, Logger: slog.New(slog.DiscardHandler)}}}
}

func number(t *testing.T, v votes, key string) uint64 {
	n, err := v.GetUint64([]byte(key))
	require.NoError(t, err)
	return n
}

func TestTermOutlivesARestartOnceItHasAVoteOrAnEntry(t *testing.T) {
	dir, id := t.TempDir(), roster.NewID("s", 1, "n", true)
	file := disk.NewMemberFile(disk.OS{}, dir, "s")
	_, err := Create(file, id, transfer.Nothing{}, roster.SyncAlways, roster.SnapshotMeta{Index: 1, GroupState: roster.GroupState{Term: 1, Index: 1}})
	require.NoError(t, err)
	file.Close()

	v := restart(t, dir)
	require.NoError(t, v.SetUint64([]byte(keyTerm), 5))
	require.NoError(t, v.SetUint64([]byte(keyVoteTerm), 5))
	require.NoError(t, v.Set(nil, []byte("candidate")))

	v = restart(t, dir)
	assert.EqualValues(t, 5, number(t, v, keyTerm))
	assert.EqualValues(t, 5, number(t, v, keyVoteTerm))
	votedFor, err := v.Get(nil)
	require.NoError(t, err)
	assert.Equal(t, "candidate", string(votedFor))

	require.NoError(t, v.SetUint64([]byte(keyTerm), 7))
	require.NoError(t, v.state.wal.Append([]*raft.Log{{Index: 2, Term: 7, Type: raft.LogNoop}}, 1))
	assert.EqualValues(t, 7, number(t, restart(t, dir), keyTerm))
}
