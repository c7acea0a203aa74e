package transport

import (
	"testing"

	"github.com/hashicorp/raft"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/replication/internal/entry"
	"github.com/shoal-cache/shoal/replication/internal/frame"
	"github.com/shoal-cache/shoal/replication/internal/roster"
)

// FuzzCalls takes a peer's frame as far as a follower would.
func FuzzCalls(f *testing.F) {
	records := frame.AppendBytes(frame.AppendUints(entry.Header(nil, entry.Records, 2), 1), []byte("record"))
	fragment := append(frame.AppendUints(entry.Header(nil, entry.Fragment, 2), 2, 0, 4), "half"...)
	members := raft.EncodeConfiguration(raft.Configuration{Servers: []raft.Server{{ID: "a", Address: "a"}}})
	f.Add((&request{call: callAppend, term: 2, entries: []*raft.Log{
		{Index: 1, Term: 2, Data: records}, {Index: 2, Term: 2, Data: fragment}, {Index: 3, Term: 2, Type: raft.LogConfiguration, Data: members},
	}}).append(nil))
	f.Add((&response{term: 1, ok: true, applied: 9}).append(nil))
	f.Fuzz(func(t *testing.T, payload []byte) {
		if resp, err := parseResponse(payload); err == nil {
			again, err := parseResponse(resp.append(nil))
			require.NoError(t, err)
			require.Equal(t, resp, again)
		}
		req, err := parseRequest(payload)
		if err != nil {
			return
		}
		again, err := parseRequest(req.append(nil))
		require.NoError(t, err)
		require.Equal(t, req, again)
		reader, applied := entry.NewReader(0), 0
		for _, l := range req.entries {
			if _, _, err := entry.Fold(roster.GroupState{}, l); err != nil {
				return
			}
			kind, body, _ := entry.Open(l)
			if reader.Read(kind, body, func(_ uint64, record []byte) error { applied += len(record); return nil }) != nil {
				return
			}
		}
		require.LessOrEqual(t, applied, len(payload))
	})
}
