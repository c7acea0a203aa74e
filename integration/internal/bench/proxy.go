package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"time"

	"github.com/shoal-cache/shoal/integration/internal/harness"
)

func init() {
	register("proxy", "plain clients on the proxy ports of 3+3, against cluster clients, and twemproxy if nutcracker is on PATH", proxy)
}

func proxy(b *bench) {
	data := harness.Dataset{Prefix: "key:", Keys: 100_000, ValueSize: valueSize}
	duration := pick(b, 2*time.Second, time.Second)
	fmt.Printf("%d keys of %d bytes, all present; %d connections; nothing pinned; %v a case.\n", data.Keys, valueSize, connections, duration)
	fmt.Println("Plain clients use all six nodes, or one master, and each pipeline has keys of all shards. A cluster client's has those of one.")

	run := func(b *bench, t harness.T, record recorder, nodes []*harness.Node, l load) {
		l.fill(t)
		for _, pipeline := range pipelines {
			for _, m := range []mix{{name: "GET"}, {name: "SET", writePercent: 100}} {
				m.pipeline = pipeline
				b.measure(record, m.String(), nodes, func() speed { return l.run(t, m, duration) })
			}
		}
	}
	cores, unprofiled := sharedCores(), *b
	unprofiled.profileDir = ""
	through := func(b *bench, entryNodes int) func(harness.T, recorder) {
		return func(t harness.T, record recorder) {
			c := harness.StartCluster(t, 3, 1, b.shoal(), cores, harness.Proxied())
			var addrs []string
			for _, n := range c.Nodes[:entryNodes] {
				addrs = append(addrs, n.ProxyAddr())
			}
			run(b, t, record, c.Nodes, plainLoad(data, addrs...))
		}
	}
	sides := []side{
		{"six entry nodes", through(b, 6)},
		{"one entry node", through(&unprofiled, 1)},
		{"cluster client", func(t harness.T, record recorder) {
			c := harness.StartCluster(t, 3, 1, cores)
			run(&unprofiled, t, record, c.Nodes, newLoad(data, c.Masters()))
		}},
	}
	if path, err := exec.LookPath("nutcracker"); err == nil {
		sides = append(sides, side{"twemproxy", func(t harness.T, record recorder) {
			addr, servers := startTwemproxy(t, path)
			withoutCPU := func(work, metric string, value float64) {
				if metric != cpuMetric { // it would leave out the proxy's own
					record(work, metric, value)
				}
			}
			run(&unprofiled, t, withoutCPU, servers, plainLoad(data, addr))
		}})
	}
	b.compare(sides...)
}

// plainLoad sends any key to any of addrs.
func plainLoad(data harness.Dataset, addrs ...string) load {
	l := newLoad(data, nil)
	all := shardLoad{keyBytes: len(argument(data.Key(0)))}
	for i := range data.Keys {
		all.keys = append(all.keys, argument(data.Key(i))...)
	}
	for _, all.addr = range addrs {
		l.shards = append(l.shards, all)
	}
	return l
}

// startTwemproxy puts one in front of three standalone Redis servers, which have no replicas.
func startTwemproxy(t harness.T, path string) (addr string, servers []*harness.Node) {
	port := harness.Ports(t, 2)
	addr = "127.0.0.1:" + strconv.Itoa(port)
	pool := "pool:\n  listen: " + addr + "\n  redis: true\n  distribution: ketama\n  servers:\n"
	for range 3 {
		n := harness.StartNode(t, harness.Redis())
		servers, pool = append(servers, n), pool+"   - "+n.Addr()+":1\n"
	}
	file := filepath.Join(t.TempDir(), "nutcracker.yml")
	harness.Must(t, os.WriteFile(file, []byte(pool), 0o600))
	p := harness.Spawn(t, path, "--conf-file", file, "--stats-addr", "127.0.0.1", "--stats-port", strconv.Itoa(port+1))
	harness.Wait(t, "twemproxy", func() error { return harness.Unless(harness.Listening(port), "%s", p.Output()) })
	return addr, servers
}
