package store_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/zeebo/xxh3"

	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/protocol/rdb"
	"github.com/shoal-cache/shoal/slots"
	"github.com/shoal-cache/shoal/store"
)

func (c *client) dump(key string) []byte {
	_, payload, _ := bytes.Cut(c.exec([]byte("DUMP"), []byte(key)), []byte("\r\n"))
	return bytes.Clone(payload[:len(payload)-2])
}

// bothDumps returns a key's payload in Shoal's own format, and in Redis's.
func (c *client) bothDumps(key string) [][]byte {
	c.store.SetReaders(func(feature string, _ bool) bool { return feature != "rdb" })
	own := c.dump(key)
	c.store.SetReaders(nil)
	return [][]byte{own, c.dump(key)}
}

// sealed ends a payload of either format with a checksum that passes.
func sealed(body []byte) string {
	var sum uint64
	if bytes.HasPrefix(body, []byte("SHOAL")) {
		sum = xxh3.Hash(body)
	}
	return string(binary.LittleEndian.AppendUint64(bytes.Clone(body), sum))
}

func payloadOf(t testing.TB, kind rdb.Type, elements ...rdb.Element) string {
	payload, err := rdb.AppendPayload(nil, kind, func(yield func(*rdb.Element, error) bool) {
		for i := 0; i < len(elements) && yield(&elements[i], nil); i++ {
		}
	})
	require.NoError(t, err)
	return string(payload)
}

func TestDumpIsInShoalsFormatUntilAllKnowRedis(t *testing.T) {
	t.Parallel()
	c := connect(t, newStore(t, store.Options{}), nil)
	c.do("SET k value")
	payloads := c.bothDumps("k")
	assert.Equal(t, "SHOAL\x01\x00value", string(payloads[0][:12]))
	assert.Equal(t, "\x00\x05value\x09\x00", string(payloads[1][:9]))
}

// A value takes the form that commands would give it, also on either side of each limit of a packed one.
func TestRestoreMakesWhatCommandsDo(t *testing.T) {
	t.Parallel()
	log := new(journal)
	made, restored := connect(t, newStore(t, store.Options{}), nil), connect(t, newStore(t, store.Options{}), log)
	long := strings.Repeat("x", 62)
	for _, format := range []string{
		"RPUSH k %d", "RPUSH k " + long + "%d", "SADD k -%d1", "SADD k m%d", "SADD k " + long + "%d", "SADD k 7 %d x",
		"ZADD k -%[1]d m%[1]d", "ZADD k 1 " + long + "%d", "HSET k f%d v", "HSETEX k EX 1%[1]d FIELDS 1 f%[1]d " + long, "XADD k 1-%d f v",
	} {
		made.do("DEL k")
		for i := 1; i <= 520; i++ {
			made.do(format, i)
			if atLimit := i%128 <= 1 || i%100 <= 1 || i == 520; !atLimit {
				continue
			}
			require.Equal(t, "+OK\r\n", restored.call("RESTORE", "k", "0", string(made.dump("k")), "REPLACE"))
			require.Equal(t, made.store.Digest(0), restored.store.Digest(0), format, i)
			require.Equal(t, made.do("OBJECT ENCODING k"), restored.do("OBJECT ENCODING k"), format, i)
		}
	}
	replica := newStore(t, store.Options{})
	log.feed(t, replica, 0)
	assert.Equal(t, restored.store.Digest(0), replica.Digest(0))
}

func TestReplicasAreSentShoalsFormat(t *testing.T) {
	t.Parallel()
	source, _ := samples(t)
	log := new(journal)
	c, replica := connect(t, newStore(t, store.Options{}), log), newStore(t, store.Options{})
	for _, key := range quoted(source.do("KEYS *")) {
		require.Equal(t, "+OK\r\n", c.call("RESTORE", key, "5000", string(source.dump(key))), key)
		assert.Contains(t, string(log.records[len(log.records)-1]), "SHOAL\x01", key)
	}
	bygone := string(source.dump("{k}hash"))
	require.Equal(t, "+OK\r\n", c.call("RESTORE", "{k}set", "1", bygone, "ABSTTL", "REPLACE"))
	assert.NotContains(t, string(log.records[len(log.records)-1]), bygone)
	assert.Equal(t, ":0", c.do("EXISTS {k}set"))

	log.feed(t, replica, 0)
	assert.Equal(t, c.store.Digest(0), replica.Digest(0))
}

func TestUnsoundValuesAreRefused(t *testing.T) {
	t.Parallel()
	c := connect(t, newStore(t, store.Options{}), nil)
	c.do("SET k kept")
	member := func(text string) rdb.Element { return rdb.Element{Name: []byte(text), Value: []byte(text)} }
	var payloads []string
	for _, kind := range []rdb.Type{rdb.Set, rdb.SortedSet, rdb.Hash} {
		for _, twice := range []string{"1", "a", strings.Repeat("x", 40_000)} {
			payloads = append(payloads, payloadOf(t, kind, member(twice), member("2"), member(twice)))
		}
	}
	part := func(p rdb.Part, ms uint64) rdb.Element {
		return rdb.Element{Part: p, ID: rdb.ID{Ms: ms}, Name: []byte("n"), Fields: [][]byte{nil, nil}, Count: 2}
	}
	info, group, consumer := part(rdb.StreamInfo, 5), part(rdb.Group, 0), part(rdb.Consumer, 0)
	for _, parts := range [][]rdb.Element{
		{part(rdb.StreamEntry, 2), part(rdb.StreamEntry, 1), info},
		{part(rdb.StreamEntry, 6), info},
		{info, group, group},
		{info, group, consumer, consumer},
		{info, group, part(rdb.Pending, 1), consumer},
		{info, group, consumer, part(rdb.Owned, 1)},
		{info, group, part(rdb.Pending, 1), consumer, part(rdb.Owned, 1), part(rdb.Nacked, 1)},
		{info, part(rdb.Idempotency, 0)},
	} {
		payloads = append(payloads, payloadOf(t, rdb.Stream, parts...))
	}
	for _, empty := range []string{"\x01", "\x02", "\x04", "\x05"} {
		payloads = append(payloads, sealed([]byte(empty+"\x00\x09\x00")))
	}
	for _, payload := range payloads {
		assert.Equal(t, "-ERR Bad data format\r\n", c.call("RESTORE", "k", "0", payload, "REPLACE"), "%.80q", payload)
	}
	assert.Equal(t, "-ERR Bad data format: not supported: array\r\n", c.call("RESTORE", "k", "0", sealed([]byte("\x1c\x00\x00\x0e\x00")), "REPLACE"))
	assert.Contains(t, c.call("RESTORE", "k", "0", sealed([]byte("\x00\x00\x0f\x00")), "REPLACE"), "version or checksum")
	assert.Equal(t, `"kept"`, c.do("GET k"))
}

func TestAPayloadCannotExpandPastMaxMemory(t *testing.T) {
	t.Parallel()
	c := connect(t, newStore(t, store.Options{MaxMemory: smallLimit}), nil)
	const runs = 10_000 // of 264 bytes each
	body := binary.BigEndian.AppendUint32([]byte("\x00\xc3\x80"), 2+3*runs)
	body = binary.BigEndian.AppendUint32(append(body, 0x80), 1+264*runs)
	body = append(body, "\x00a"+strings.Repeat("\xe0\xff\x00", runs)+"\x09\x00"...)
	assert.Contains(t, c.call("RESTORE", "k", "0", sealed(body)), "-OOM")
}

// BenchmarkRestore compares the two formats, for a master without replicas.
func BenchmarkRestore(b *testing.B) {
	for _, shape := range []struct {
		format string
		count  int
	}{
		{"SET k %0100d", 1}, {"HSET k field%d value", 10}, {"HSET k field%d value", 10_000}, {"RPUSH k element%d", 100},
		{"SADD k member%d", 100}, {"ZADD k %[1]d member%[1]d", 100}, {"XADD k 1-%d field value", 100},
	} {
		c := connect(b, newStore(b, store.Options{}), nil)
		for i := range shape.count {
			c.do(shape.format, i+1)
		}
		for i, payload := range c.bothDumps("k") {
			b.Run(fmt.Sprint(strings.Fields(shape.format)[0], shape.count, "/", []string{"own", "redis"}[i]), func(b *testing.B) {
				session, out := c.store.NewSession(), new(protocol.Writer)
				args := [][]byte{[]byte("restore"), []byte("k"), []byte("0"), payload, []byte("replace")}
				b.ReportAllocs()
				for restore := commands["restore"]; b.Loop(); out.Buf = out.Buf[:0] {
					session.Exec(restore, args, slots.Of("k"), store.Env{Now: epoch}, out)
				}
			})
		}
	}
}
