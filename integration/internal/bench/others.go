package main

import (
	"fmt"
	"net"
	"os/exec"
	"os/user"
	"strconv"
	"time"

	"github.com/shoal-cache/shoal/integration/internal/harness"
)

func init() {
	register("others", "one core of Shoal, Redis, and Valkey and memcached if they are on PATH", others)
}

func others(b *bench) {
	data := harness.Dataset{Prefix: "key:", Keys: 1_000_000, ValueSize: valueSize}
	fmt.Printf("%d keys of %d bytes, all present; %d connections from this program, in each server's own protocol; the server on core 0.\n",
		data.Keys, valueSize, connections)
	run := func(t harness.T, record recorder, pid int, l load) {
		l.fill(t)
		for _, pipeline := range pipelines {
			for _, m := range []mix{{name: "GET"}, {name: "SET", writePercent: 100}} {
				if m.pipeline = pipeline; !b.wants(m.String()) {
					continue
				}
				before := harness.ProcessCPU(t, pid)
				s := l.run(t, m, pick(b, 2*time.Second, time.Second))
				record(m.String(), "commands/s", s.perSecond)
				record(m.String(), "server CPU µs/command", (harness.ProcessCPU(t, pid)-before).Seconds()*1e6/float64(s.commands))
			}
		}
	}
	resp := func(name string, options ...harness.Option) side {
		return side{name, func(t harness.T, record recorder) {
			n := harness.StartNode(t, append(options, harness.Pinned(0))...)
			run(t, record, n.PID(), newLoad(data, []*harness.Node{n}))
		}}
	}
	sides := []side{resp("Shoal", b.shoal()), resp("Redis", harness.Redis())}
	if path, err := exec.LookPath("valkey-server"); err == nil {
		sides = append(sides, resp("Valkey", harness.Redis(), harness.UseBinary(path)))
	}
	if path, err := exec.LookPath("memcached"); err == nil {
		sides = append(sides, side{"memcached", func(t harness.T, record recorder) {
			me, err := user.Current()
			harness.Must(t, err)
			port := harness.Ports(t, 1)
			p := harness.Spawn(t, "taskset", "-c", "0", path, "-l", "127.0.0.1", "-p", strconv.Itoa(port), "-t", "1", "-m", "1024", "-u", me.Username)
			harness.Wait(t, "memcached", func() error { return harness.Unless(harness.Listening(port), "%s", p.Output()) })
			run(t, record, p.PID(), memcachedLoad(data, net.JoinHostPort("127.0.0.1", strconv.Itoa(port))))
		}})
	}
	b.compare(sides...)
}

// memcachedLoad speaks memcached's meta commands.
func memcachedLoad(data harness.Dataset, addr string) load {
	shard := shardLoad{addr: addr, keyBytes: len(data.Key(0))}
	for i := range data.Keys {
		shard.keys = append(shard.keys, data.Key(i)...)
	}
	return load{
		shards: []shardLoad{shard},
		get:    frame{"mg ", " v\r\n"},
		set:    frame{"ms ", fmt.Sprintf(" %d\r\n%s\r\n", data.ValueSize, data.Value(0))},
	}
}
