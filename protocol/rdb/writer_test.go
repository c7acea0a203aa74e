package rdb_test

import (
	"bytes"
	"errors"
	"io"
	"maps"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/protocol/rdb"
)

// payloads returns those of a file's keys.
func payloads(t testing.TB, name string) map[string][]byte {
	found := map[string][]byte{}
	_, err := contents(reader(sample(t, name)), func(r *rdb.Reader, e *rdb.Entry) (_ string, err error) {
		found[string(e.Name)], _, err = r.Payload(nil, 1<<20)
		return "", err
	})
	require.NoError(t, err)
	return found
}

func rewrite(payload []byte) ([]byte, error) {
	kind, value, err := rdb.ParsePayload(payload)
	if err != nil {
		return nil, err
	}
	return rdb.AppendPayload(nil, kind, value)
}

func TestAFileIsReadAsItWasWritten(t *testing.T) {
	for name, want := range saved() {
		var file bytes.Buffer
		r, w := reader(sample(t, name)), rdb.NewWriter(&file)
		for e, err := r.Next(); !errors.Is(err, io.EOF); e, err = r.Next() {
			require.NoError(t, err)
			if e.Kind != rdb.Key {
				require.NoError(t, w.Write(e, nil))
			} else if payload, _, err := r.Payload(nil, 1<<20); err == nil {
				require.NoError(t, w.WritePayload(e, payload))
			}
		}
		require.NoError(t, w.Close())
		assert.Error(t, w.Close())

		maps.DeleteFunc(want, func(key, _ string) bool { return key == "array" || key == "vectors" })
		got, err := contents(reader(file.Bytes()), byElements)
		require.NoError(t, err, name)
		assert.Equal(t, want, got, name)
		assert.NotEqual(t, make([]byte, 8), file.Bytes()[file.Len()-8:], "it has a checksum")
	}
}

func TestTheOldestFormIsChosen(t *testing.T) {
	type form struct{ code, version byte }
	formOf := func(payload []byte, err error) form {
		require.NoError(t, err)
		return form{payload[0], payload[len(payload)-10]}
	}
	newest := payloads(t, "redis-8.8")
	for key, want := range map[string]form{
		"int8": {0, 9}, "list": {1, 9}, "set16": {2, 9}, "short-hash": {4, 9}, "short-zset": {5, 9},
		"empty-stream": {19, 10}, "short-timed-hash": {24, 12}, "idempotent": {26, 13}, "nacked": {27, 14}, "disputed-length": {27, 14},
	} {
		assert.Equal(t, want, formOf(rewrite(newest[key])), key)
	}
	assert.Equal(t, form{15, 9}, formOf(rewrite(payloads(t, "redis-6.2")["stream"])))
	assert.Equal(t, form{21, 11}, formOf(rdb.AppendPayload(nil, rdb.Stream, valueOf(
		rdb.Element{Part: rdb.StreamInfo}, rdb.Element{Part: rdb.Group}, rdb.Element{Part: rdb.Consumer, Time: 5, Active: -1},
	))))
}

// The payload is one that Redis 8.8 made.
func TestChecksumOfAPayload(t *testing.T) {
	payload := []byte("\x00\x16a value of some length\x0e\x00\xaa\xca\xc5\xbd\xea\xa1\xf2\x1b")
	got, err := describePayload(payload)
	require.NoError(t, err)
	assert.Equal(t, "string a value of some length", got)
	payload[3]++
	_, err = describePayload(payload)
	assert.ErrorIs(t, err, rdb.ErrChecksum)
}

func TestWhatCannotBeWrittenIsRefused(t *testing.T) {
	passes := 0
	growing := func(yield func(*rdb.Element, error) bool) {
		passes++
		valueOf(make([]rdb.Element, passes)...)(yield)
	}
	info := rdb.Element{Part: rdb.StreamInfo}
	for _, test := range []struct {
		kind  rdb.Type
		value rdb.Elements
		want  string
	}{
		{rdb.Other, valueOf(), "not supported"},
		{rdb.Set, valueOf(), "must have an element"},
		{rdb.List, growing, "not the same"},
		{rdb.Stream, valueOf(), "out of order"},
		{rdb.Stream, valueOf(info, rdb.Element{Part: rdb.Owned}), "out of order"},
		{rdb.Stream, valueOf(info, rdb.Element{Part: rdb.Producer}), "out of order"},
		{rdb.Stream, valueOf(rdb.Element{Part: rdb.StreamInfo}, rdb.Element{Part: rdb.Group}, rdb.Element{Part: rdb.Pending}), "out of order"},
	} {
		w := rdb.NewWriter(io.Discard)
		assert.ErrorContains(t, w.Write(&rdb.Entry{Type: test.kind}, test.value), test.want)
		assert.ErrorContains(t, w.Close(), test.want, "the file never looks whole")
	}
	_, full := io.Pipe()
	require.NoError(t, full.Close())
	assert.ErrorIs(t, rdb.NewWriter(full).Close(), io.ErrClosedPipe)
}

func TestForRedisLeavesOutOnlyStatistics(t *testing.T) {
	first, deleted := rdb.ID{Ms: 1}, rdb.ID{Ms: 2}
	stream := func(added, read, active int64, maxDeleted rdb.ID) []byte {
		payload, err := rdb.AppendPayload(nil, rdb.Stream, valueOf(
			rdb.Element{Part: rdb.StreamEntry, ID: first, Fields: [][]byte{[]byte("f"), []byte("v")}},
			rdb.Element{Part: rdb.StreamInfo, ID: deleted, Count: added, MaxDeleted: maxDeleted},
			rdb.Element{Part: rdb.Group, Name: []byte("group"), ID: deleted, Count: read},
			rdb.Element{Part: rdb.Pending, ID: first, Time: 10, Count: 3},
			rdb.Element{Part: rdb.Consumer, Name: []byte("ann"), Time: 20, Active: active},
			rdb.Element{Part: rdb.Owned, ID: first},
		))
		require.NoError(t, err)
		return payload
	}
	whole := stream(2, 2, 10, deleted)
	for _, test := range []struct {
		major, minor, version int
		want                  []byte
	}{{8, 0, 11, whole}, {7, 2, 11, whole}, {7, 0, 10, stream(2, 2, 20, deleted)}, {6, 2, 9, stream(1, 1, 20, rdb.ID{})}} {
		got, err := rdb.ForRedis(whole, test.major, test.minor)
		require.NoError(t, err)
		assert.Equal(t, test.want, got, test.major)
		assert.EqualValues(t, test.version, got[len(got)-10])
	}
}

func FuzzPayload(f *testing.F) {
	for _, name := range []string{"redis-6.2", "redis-8.8"} {
		for _, payload := range payloads(f, name) {
			f.Add(string(payload[:len(payload)-10]))
		}
	}
	f.Add("\x00\x01ab") // a byte follows the string
	f.Add("\x00\x02a")
	f.Fuzz(func(t *testing.T, body string) {
		if text, isShort := rdb.ShortString(unchecked(body), 1000, new([]byte)); isShort {
			whole, err := rewrite(unchecked(body))
			require.NoError(t, err)
			require.Equal(t, whole, rdb.AppendStringPayload(nil, text))
			require.LessOrEqual(t, len(text), 1000)
		}
		if _, err := describePayload(unchecked(body)); err != nil {
			return
		}
		first, err := rewrite(unchecked(body))
		if err != nil {
			require.Regexp(t, "must have an element|out of order", err)
			return
		}
		want, _ := describePayload(unchecked(body))
		got, err := describePayload(first)
		require.NoError(t, err)
		withoutNodes := strings.NewReplacer("|", "") // a large one is split
		require.Equal(t, withoutNodes.Replace(want), withoutNodes.Replace(got))
	})
}
