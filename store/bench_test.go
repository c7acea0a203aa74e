package store_test

import (
	"fmt"
	"math/rand/v2"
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
