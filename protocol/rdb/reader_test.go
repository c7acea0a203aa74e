package rdb_test

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"runtime"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/protocol/rdb"
)

const (
	entries = "stream |{1 5}[a 1 2 b] {2 1}[other 3] |{18446744073709551615 1}[a i*20000] last{18446744073709551615 1} "
	pending = " pending{1 5}@1000*3 pending{2 1}@2000*4 ann: {1 5} bob: {2 1} "
)

// saved returns what testdata/remake leaves in each file.
func saved() map[string]map[string]string {
	files := map[string]map[string]string{}
	keys := map[string]string{}
	then := func(name string, changes map[string]string) {
		keys = maps.Clone(keys)
		maps.Copy(keys, changes)
		files[name] = keys
	}
	then("redis-6.2", map[string]string{
		"empty": "string ", "binary": "string a\x00\xff\r\n", "compressed": "string a*20000",
		"int8": "string -100", "int16": "string -30000", "int32": "string -2000000000", "int64": "string -9000000000",
		"timed@4000000000123": "string v", "9/elsewhere": "string v",
		"list": "list 0 12 13 127 128 -1 -4096 4096 -32768 32768 -8388608 8388608 -2147483648 2147483648 -9223372036854775808 " +
			"007  b*64 c*4096 d*20000 last",
		"short-list": "list a 1",
		"set16":      "set -3 2", "set32": "set -3 70000", "set64": "set -3 5000000000", "short-set": "set 1 a", "set": "set 1 e*100",
		"short-zset": "zset 7=1.5 a=-Inf c=3 d=1e+100 e=+Inf", "zset": "zset a=-Inf f*100=0.1",
		"short-hash": "hash 2=b a=1", "hash": "hash a=1 b=g*100",
		"short-timed-hash": "hash a=1 b=2 c=3", "timed-hash": "hash a=1 b=2 c=h*100",
		"stream":          entries + "deleted{0 0} added:3 group:first{2 1} read:-1" + pending + "group:second{2 1} read:-1",
		"empty-stream":    "stream last{7 7} deleted{0 0} added:0",
		"disputed-length": "stream |{1 1}[a k*16378 b c] last{1 1} deleted{0 0} added:1",
		"nacked":          "stream |{1 1}[a 1] {2 1}[a 2] last{2 1} deleted{0 0} added:2 group:group{0 0} read:0",
		"idempotent":      "stream |{4000000000000 0}[a 1] last{4000000000000 0} deleted{0 0} added:1",
	})
	then("redis-7.0", map[string]string{
		"library":      "#!lua name=library",
		"stream":       entries + "deleted{2 0} added:4 group:first{2 1} read:-1" + pending + "group:second{2 1} read:-1",
		"empty-stream": "stream last{7 7} deleted{0 0} added:1",
		"nacked":       "stream |{1 1}[a 1] {2 1}[a 2] last{2 1} deleted{0 0} added:2 group:group{0 0} read:-1",
	})
	then("redis-7.2", nil)
	then("redis-7.4", map[string]string{
		"short-timed-hash": "hash a=1 b=2@4000000000000 c=3", "timed-hash": "hash a=1 b=2@4000000000000 c=h*100@5000000000000",
	})
	then("valkey-9.1", nil)
	then("redis-8.6", map[string]string{
		"vectors": "vectorset",
		"idempotent": "stream |{4000000000000 0}[a 1] {4000000000000 1}[a 2] last{4000000000000 1} deleted{0 0} added:2 " +
			"producer: message{4000000000000 1} idempotency:500,7,1,1",
	})
	then("redis-8.8", map[string]string{
		"array": "array", "nacked": keys["nacked"] + " pending{1 1}@0*5 pending{2 1}@0*5 nacked{2 1} nacked{1 1}",
	})
	then("redis-8.8-cluster", map[string]string{"elsewhere": "string v"})
	delete(keys, "9/elsewhere")
	return files
}

func TestFilesOfRealServers(t *testing.T) {
	ways := map[string]way{
		"elements": byElements,
		"payload":  byPayload,
		"elements after ever larger payloads": func(r *rdb.Reader, e *rdb.Entry) (string, error) {
			for limit := range 70 {
				if payload, fits, err := r.Payload(nil, limit); err != nil || fits && len(payload) > 1+limit+10 {
					return "", errors.Join(err, errors.New("a payload is over its limit"))
				}
			}
			return byElements(r, e)
		},
	}
	for name, want := range saved() {
		for how, read := range ways {
			got, err := contents(reader(sample(t, name)), read)
			require.NoError(t, err, "%s by %s", name, how)
			assert.Equal(t, want, got, "%s by %s", name, how)
		}
	}
}

func TestWhatIsLeftOfAValueIsSteppedOver(t *testing.T) {
	ways := []way{
		steppingOver,
		func(r *rdb.Reader, _ *rdb.Entry) (string, error) {
			_, _, err := r.Payload(nil, 20)
			return "", err
		},
		func(r *rdb.Reader, _ *rdb.Entry) (string, error) {
			for _, err := range r.Elements() {
				return "", err
			}
			return "", nil
		},
	}
	for name, want := range saved() {
		for _, read := range ways {
			got, err := contents(reader(sample(t, name)), read)
			require.NoError(t, err, name)
			assert.Len(t, got, len(want), name)
		}
	}
}

// Redis 5 writes none of these, but a payload or a file may have been kept since older days.
func TestOldestEncodings(t *testing.T) {
	for body, want := range map[string]string{
		"\x01\x02\x01a\xc0\x07":                                                 "list a 7",
		"\x03\x03\x01a\x031.5\x01b\xfe\x01c\xff":                                "zset a=1.5 b=+Inf c=-Inf",
		"\x09\x0f\x02\x01a\x01\x02x..\x01b\x02\x00yz\xff":                       "hash a=x b=yz",
		"\x0a\x10\x10\x00\x00\x00\x0d\x00\x00\x00\x02\x00\x00\x01a\x03\xf8\xff": "list a 7",
	} {
		got, err := describePayload(unchecked(body))
		require.NoError(t, err, want)
		assert.Equal(t, want, got)
	}
	got, err := contents(reader([]byte("REDIS0004\xfd\x01\x00\x00\x70\x00\x01k\x01v\xff")), byElements)
	require.NoError(t, err)
	assert.Equal(t, map[string]string{"k@1879048193000": "string v"}, got)
}

func TestWhatModulesAddIsSteppedOver(t *testing.T) {
	const data = "\x01\x05" + "\x03...." + "\x04........" + "\x05\x02ab" + "\x00"
	const metadata = "\xf3\x01name" + data
	got, err := contents(reader(uncheckedFile("\xf7\x81moduleid\x02\x02"+data+metadata+"\x00\x01k\x01v")), byElements)
	require.NoError(t, err)
	assert.Equal(t, map[string]string{"k": "string v"}, got)

	value, err := describePayload(unchecked(metadata + "\x00\x01v"))
	require.NoError(t, err)
	assert.Equal(t, "string v", value)
}

func TestAnUnsupportedValueIsNamedAndDoesNotEndTheFile(t *testing.T) {
	r := reader(sample(t, "redis-8.8"))
	var failures []string
	for e, err := r.Next(); !errors.Is(err, io.EOF); e, err = r.Next() {
		require.NoError(t, err)
		if e.Kind == rdb.Key && e.Type == rdb.Other {
			_, err := byElements(r, e)
			require.ErrorIs(t, err, rdb.ErrUnsupported)
			_, message, _ := strings.Cut(err.Error(), ", ")
			failures = append(failures, message)
		}
	}
	assert.ElementsMatch(t, []string{`in the key "array": not supported: array`, `in the key "vectors": not supported: vectorset`}, failures)
}

func TestNothingIsReadPastTheEnd(t *testing.T) {
	file := sample(t, "redis-8.8")
	src := bufio.NewReader(strings.NewReader(string(file) + "PING\r\n"))
	r := rdb.NewReader(src)
	_, err := contents(r, byPayload)
	require.NoError(t, err)
	assert.EqualValues(t, len(file), r.Offset())
	rest, _ := io.ReadAll(src)
	assert.Equal(t, "PING\r\n", string(rest))

	broken := errors.New("the link broke")
	for length, want := range map[int]error{len(file): nil, len(file) - 1: broken, 1000: broken} {
		link := io.MultiReader(iotest.OneByteReader(bytes.NewReader(file[:length])), iotest.ErrReader(broken))
		_, err = contents(rdb.NewReader(bufio.NewReader(link)), byElements)
		assert.Equal(t, want, err)
	}
}

func TestEveryCutAndEveryAlteredByteIsFound(t *testing.T) {
	file := sample(t, "redis-8.8")
	for at := range file {
		_, err := contents(reader(file[:at]), steppingOver)
		failure, _ := errors.AsType[*rdb.Error](err)
		require.ErrorIs(t, err, io.ErrUnexpectedEOF)
		require.EqualValues(t, at, failure.Offset)

		altered := bytes.Clone(file)
		altered[at] ^= 1 << (at % 8)
		read := steppingOver
		if at%7 == 0 { // decoding is the slower
			read = byElements
		}
		_, err = contents(reader(altered), read)
		require.ErrorAs(t, err, &failure, "offset %d", at)
	}
}

func TestDamageIsReportedWithItsPlace(t *testing.T) {
	for file, want := range map[string]string{
		"*2\r\n$6\r\nSELECT":    "at offset 0: damaged data: this is no RDB file",
		"REDIS0099":             "at offset 0: unknown version: REDIS0099 is not among",
		"REDIS0080":             "at offset 0: unknown version",
		"VALKEY080\x18\x01k":    "at offset 9: damaged data: no type or instruction has the code 24",
		"VALKEY080\xf3\x01j":    "at offset 9: not supported: Valkey saved this file while it was importing slots",
		"REDIS0009\xff12345678": "at offset 10: wrong checksum",

		"REDIS0009\x00\x01k\x90":                                     `at offset 12, in the key "k": damaged data: no length begins with 0x90`,
		"REDIS0009\x00\x01k\xc3\x02\x03\x20\x00":                     `at offset 12, in the key "k": damaged data: a compressed string`,
		"REDIS0009\x03\x01k\x01\x01a\xfd":                            `at offset 15, in the key "k": damaged data: a score is not a number`,
		"REDIS0009\x0b\x01k\x0a\x02\x00\x00\x00\x02\x00\x00\x00ab":   `at offset 12, in the key "k": damaged data: the intset`,
		"REDIS0011\x10\x01k\x09\x09\x00\x00\x00\x01\x00\x05\x01\xff": `at offset 12, in the key "k": damaged data: the listpack`,
		"REDIS0011\x14\x01k\x09\x09\x00\x00\x00\x01\x00\x05\x02\xff": `at offset 12, in the key "k": damaged data: the listpack`,
		"REDIS0009\x0f\x01k\x00\x01\x00\x00\x00":                     `at offset 13, in the key "k": damaged data: a stream of 0 entries claims to have 1`,
	} {
		_, err := contents(reader([]byte(file)), byElements)
		assert.ErrorContains(t, err, want, "%q", file)
	}
}

func allocated(work func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	work()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func TestFalseLengthsTakeNoMemory(t *testing.T) {
	const gigabyte, most = "\x80\x3f\xff\xff\xff", "\x81\xff\xff\xff\xff\xff\xff\xff\xff"
	for _, length := range []string{gigabyte, most} {
		for _, value := range []string{
			"\x00" + length, "\x00\xc3\x01" + length, "\x00\xc3" + length + length, "\x01" + length, "\x01\x01" + length,
			"\x02\x01\xc3" + length + length, "\x10" + length, "\x12" + length, "\x0f" + length,
			"\x0f\x01\x10................\x11\x11\x00\x00\x00\x03\x00\x01\x01\x00\x01\xf3\xff\xff\xff\x7f\x05\xff",
		} {
			assert.Less(t, allocated(func() {
				_, err := describePayload(unchecked(value))
				assert.Error(t, err)
				_, err = contents(reader(uncheckedFile(value[:1]+"\x01k"+value[1:])), byElements)
				assert.Error(t, err)
			}), uint64(1<<20), "%q", value)
		}
	}
}

func TestHugeValuesPassThroughLittleMemory(t *testing.T) {
	const parts = 32 << 10
	part := bytes.Repeat([]byte("v"), 1<<10)
	for _, kind := range []rdb.Type{rdb.String, rdb.Hash, rdb.Stream} {
		value := func(yield func(*rdb.Element, error) bool) {
			e := rdb.Element{Value: part, Fields: [][]byte{nil, part}}
			for range parts {
				e.ID.Ms++
				yield(&e, nil)
			}
			yield(&rdb.Element{Part: rdb.StreamInfo, ID: e.ID, Count: parts}, nil)
		}
		size := 0
		assert.Less(t, allocated(func() {
			from, to := io.Pipe()
			go func() {
				w := rdb.NewWriter(to)
				to.CloseWithError(errors.Join(w.Write(&rdb.Entry{Type: kind}, value), w.Close()))
			}()
			_, err := contents(rdb.NewReader(bufio.NewReaderSize(from, 64<<10)), func(r *rdb.Reader, _ *rdb.Entry) (string, error) {
				_, fits, err := r.Payload(nil, 100<<10)
				require.False(t, fits)
				for e, err := range r.Elements() {
					if err != nil {
						return "", err
					}
					if size += len(e.Value); len(e.Fields) > 0 {
						size += len(e.Fields[1])
					}
				}
				return "", err
			})
			require.NoError(t, err)
		}), uint64(4<<20), kind)
		assert.Equal(t, parts*len(part), size, kind)
	}
}

func TestALongCompressedStringComesInParts(t *testing.T) {
	// The runs spell out 8 KB, which is as far back as one can reach, and then repeat that.
	const repeats, longestRun = 20_000, 264
	var want, runs []byte
	for i := range 256 {
		want = append(want, bytes.Repeat([]byte{byte(i)}, 32)...)
		runs = append(append(runs, 31), want[len(want)-32:]...)
	}
	runs = append(runs, bytes.Repeat([]byte{0xff}, 3*repeats)...)
	for i := range repeats * longestRun {
		want = append(want, want[i])
	}
	length := func(n int) string { return string([]byte{0x80, byte(n >> 24), byte(n >> 16), byte(n >> 8), byte(n)}) }
	_, value, err := rdb.ParsePayload(unchecked("\x00\xc3" + length(len(runs)) + length(len(want)) + string(runs)))
	require.NoError(t, err)
	var got []byte
	for e, err := range value {
		require.NoError(t, err)
		require.Less(t, len(e.Value), 2<<20)
		got = append(got, e.Value...)
	}
	assert.True(t, bytes.Equal(want, got))

	_, err = describePayload(unchecked("\x00\xc3" + length(len(runs)) + length(len(want)+1) + string(runs)))
	assert.ErrorIs(t, err, rdb.ErrDamaged)
}

// The ways of reading agree.
func FuzzFile(f *testing.F) {
	for name := range saved() {
		file := sample(f, name)
		f.Add(file[:len(file)-8])
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		file := append(bytes.Clone(body), make([]byte, 8)...)
		decoded, err := contents(reader(file), byElements)
		copied, copyErr := contents(reader(file), byPayload)
		require.Equal(t, err == nil, copyErr == nil, "%v, %v", err, copyErr)
		if err == nil {
			require.Equal(t, decoded, copied)
		}
	})
}

// BenchmarkFile reads a thousand strings of 100 bytes.
func BenchmarkFile(b *testing.B) {
	var file bytes.Buffer
	w := rdb.NewWriter(&file)
	for i := range 1000 {
		require.NoError(b, w.Write(&rdb.Entry{Name: fmt.Appendf(nil, "key:%012d", i), Type: rdb.String}, valueOf(rdb.Element{Value: make([]byte, 100)})))
	}
	require.NoError(b, w.Close())
	src := bufio.NewReaderSize(nil, 64<<10)
	var payload []byte
	for b.Loop() {
		src.Reset(bytes.NewReader(file.Bytes()))
		r := rdb.NewReader(src)
		for _, err := r.Next(); err == nil; _, err = r.Next() {
			payload, _, _ = r.Payload(payload[:0], 1<<20)
		}
	}
}
