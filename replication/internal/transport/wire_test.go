package transport

import (
	"bytes"
	"net"
	"testing"
	"time"

	"github.com/hashicorp/raft"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/replication/internal/entry"
	"github.com/shoal-cache/shoal/replication/internal/frame"
	"github.com/shoal-cache/shoal/replication/internal/roster"
)

func encoded(r *request) []byte { return bytes.Join(r.encode(nil, nil), nil) }

func TestALargeAppendArrivesWholeAndLeavesNoLargeBuffer(t *testing.T) {
	req := request{call: callAppend, term: 2, cover: cover{replica: 7, match: 9}, promise: time.Second}
	for i, size := range []int{maxCopied + 1, 10, maxCopied - 10, 1, 5 * maxCopied} {
		req.entries = append(req.entries, &raft.Log{Index: uint64(i), Term: 2, Data: bytes.Repeat([]byte{byte(i)}, size)})
	}
	near, far := net.Pipe()
	l, sent := &link{conn: near}, make(chan error)
	go func() { sent <- l.send(&req, time.Time{}) }()
	payload, err := frame.Read(far, nil)
	require.NoError(t, err)
	require.NoError(t, <-sent)
	arrived, err := parseRequest(payload)
	require.NoError(t, err)
	require.Equal(t, req, arrived)
	require.Less(t, cap(l.out), 2*maxCopied)
}

// FuzzCalls takes a peer's frame as far as a follower would.
func FuzzCalls(f *testing.F) {
	records := frame.AppendBytes(frame.AppendUints(entry.Header(nil, entry.Records, 2), 1), []byte("record"))
	fragment := append(frame.AppendUints(entry.Header(nil, entry.Fragment, 2), 2, 0, 4), "half"...)
	members := raft.EncodeConfiguration(raft.Configuration{Servers: []raft.Server{{ID: "a", Address: "a"}}})
	f.Add(encoded(&request{call: callAppend, term: 2, entries: []*raft.Log{
		{Index: 1, Term: 2, Data: records}, {Index: 2, Term: 2, Data: fragment}, {Index: 3, Term: 2, Type: raft.LogConfiguration, Data: members},
	}}))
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
		again, err := parseRequest(encoded(&req))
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
