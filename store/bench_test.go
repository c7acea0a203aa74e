package store_test

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/slots"
	"github.com/shoal-cache/shoal/store"
)

// BenchmarkCores shows how the store scales: go test ./store -run '^$' -bench Cores -cpu 1,2
func BenchmarkCores(b *testing.B) {
	const keys = 1_000_000
	s, names, value := store.New(store.Options{}), make([]byte, 0, 16*keys), make([]byte, 100)
	defer s.Close()
	runner := func(name string, rest ...[]byte) func(i int) {
		session, cmd, out := s.NewSession(), commands[name], &protocol.Writer{}
		args := append([][]byte{[]byte(name), nil}, rest...)
		return func(i int) {
			args[1], out.Buf = names[16*i:][:16], out.Buf[:0]
			session.Exec(cmd, args, slots.Of(args[1]), store.Env{Now: epoch}, out)
		}
	}
	fill := runner("set", value)
	for i := range keys {
		names = fmt.Appendf(names, "key:%012d", i)
		fill(i)
	}
	for name, rest := range map[string][][]byte{"get": nil, "set": {value}} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			b.RunParallel(func(pb *testing.PB) {
				for run := runner(name, rest...); pb.Next(); {
					run(rand.N(keys))
				}
			})
		})
	}
}

// BenchmarkFlushBesideADatabase shows for how long FLUSHDB holds a million keys while another database has one.
func BenchmarkFlushBesideADatabase(b *testing.B) {
	c := connect(b, newStore(b, store.Options{}), nil)
	c.in(1).do("SET job v")
	for value := strings.Repeat("v", 100); b.Loop(); {
		b.StopTimer()
		for i := range 1_000_000 {
			c.in(0).call("SET", strconv.Itoa(i), value)
		}
		b.StartTimer()
		c.do("FLUSHDB")
	}
}

// BenchmarkApply shows what a write costs a replica.
func BenchmarkApply(b *testing.B) {
	for name, format := range map[string]string{"set": "SET key:%d value", "incr": "INCR key:%d"} {
		b.Run(name, func(b *testing.B) {
			log := new(journal)
			c, replica := connect(b, newStore(b, store.Options{}), log), newStore(b, store.Options{})
			for i := range 1000 {
				c.do(format, i)
			}
			for seq := 1; b.Loop(); seq++ {
				if err := replica.Apply(uint64(seq), log.records[seq%len(log.records)]); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

// BenchmarkOrdered runs the commands that use the order of a large sorted set or hash:
// go test ./store -run '^$' -bench Ordered
func BenchmarkOrdered(b *testing.B) {
	// In a script, M is a member, N the same as a number, and R any number below the size.
	for _, c := range []struct{ name, fill, script string }{
		{"ZINCRBY", "zadd k N M", "zincrby k R M"},
		{"ZRANK", "zadd k N M", "zrank k M"},
		{"ZRANK among ties", "zadd k 0 M", "zrank k M"},
		{"ZREM and ZADD among ties", "zadd k 0 M", "zrem k M;zadd k 0 M"},
		{"ZRANGEBYLEX of 20", "zadd k 0 M", "zrangebylex k [M + limit 0 20"},
		{"ZRANGE of 20", "zadd k R M", "zrange k N +inf byscore limit 0 20"},
		{"ZREM and ZADD", "zadd k N M", "zrem k M;zadd k R M"},
		{"HEXPIRE", "hset k M v;hexpire k 1000 fields 1 M", "hexpire k 2000 fields 1 M;hexpire k 1000 fields 1 M"},
	} {
		for _, size := range []int{200, 200_000} {
			b.Run(fmt.Sprint(c.name, "/", size), func(b *testing.B) {
				s := store.New(store.Options{})
				defer s.Close()
				fill, run := scripted(s, c.fill, size), scripted(s, c.script, size)
				for i := range size {
					fill(i)
				}
				for b.Loop() {
					run(rand.N(size))
				}
			})
		}
	}
}

// scripted returns what runs a script of BenchmarkOrdered for one member.
func scripted(s *store.Store, script string, size int) func(member int) {
	var lines [][]string
	for line := range strings.SplitSeq(script, ";") {
		lines = append(lines, strings.Fields(line))
	}
	session, out, slot := s.NewSession(), &protocol.Writer{}, slots.Of([]byte("k"))
	var args [][]byte
	var text []byte
	return func(member int) {
		for _, words := range lines {
			args, text, out.Buf = args[:0], text[:0], out.Buf[:0]
			for _, word := range words {
				start := len(text)
				switch word {
				case "M", "[M":
					text = strconv.AppendInt(append(append(text, word...), "ember:"...), int64(member), 10)
				case "N":
					text = strconv.AppendInt(text, int64(member), 10)
				case "R":
					text = strconv.AppendInt(text, int64(rand.N(size)), 10)
				default:
					text = append(text, word...)
				}
				args = append(args, text[start:])
			}
			session.Exec(commands[words[0]], args, slot, store.Env{Now: epoch}, out)
		}
	}
}
