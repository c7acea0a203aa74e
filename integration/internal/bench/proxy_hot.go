package main

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/shoal-cache/shoal/integration/internal/harness"
)

// hotWritePause keeps the key from being written so often that it is not copied.
const hotWritePause = 100 * time.Millisecond

func init() {
	register("proxyhot", "plain clients on all proxy ports of 3+3 send 80% of their reads to one key", proxyHot)
}

func proxyHot(b *bench) {
	data := harness.Dataset{Prefix: "key:", Keys: 100_000, ValueSize: valueSize}
	duration, writes := pick(b, 4*time.Second, 2*time.Second), pick(b, 40, 20)
	fmt.Printf("%d keys of %d bytes; %d connections, spread over all six nodes; nothing pinned; %v a case, from a cold start.\n",
		data.Keys, valueSize, connections, duration)
	fmt.Printf("Then %d writes to the key, %v apart, in turn with as many to a cold key of its slot: under that load, and with one reader a node.\n",
		writes, hotWritePause)
	b.compare(side{"proxy ports", func(t harness.T, record recorder) {
		c := harness.StartCluster(t, 3, 1, b.shoal(), sharedCores(), harness.Proxied())
		var addrs []string
		for _, n := range c.Nodes {
			addrs = append(addrs, n.ProxyAddr())
		}
		l := plainLoad(data, addrs...)
		l.fill(t)
		h := proxyHotLoad{t: t, cluster: c, load: l, key: data.Key(0)}
		keys := slices.Concat(l.shards[0].keys, bytes.Repeat(argument(h.key), data.Keys*hotPercent/(100-hotPercent)))
		for i := range l.shards {
			l.shards[i].keys = keys
		}
		for _, pipeline := range pipelines {
			h.measureReads(record, mix{name: "GET", pipeline: pipeline}, duration)
		}
		busy := time.Duration(writes+2) * hotWritePause
		h.measureWrites(record, "write, cores saturated", writes, func() { l.run(t, mix{pipeline: 1}, busy) })
		h.measureWrites(record, "write, light load", writes, func() { h.readLightly(busy) })
	}})
}

type proxyHotLoad struct {
	t       harness.T
	cluster *harness.Cluster
	load    load
	key     string
}

func (h proxyHotLoad) localReads() (sum int64) {
	for _, n := range h.cluster.Nodes {
		sum += n.InfoInt("proxy_local_reads")
	}
	return sum
}

func (h proxyHotLoad) measureReads(record recorder, m mix, duration time.Duration) {
	const coolDown = 2500 * time.Millisecond
	time.Sleep(coolDown)
	masters := h.cluster.Masters()
	cpu, before := make([]float64, len(masters)), h.localReads()
	for i, n := range masters {
		cpu[i] = -n.CPU().Seconds()
	}
	gets := make([]int, len(masters))
	for i, n := range masters {
		gets[i] = -servedGets(h.t, n)
	}
	s := h.load.run(h.t, m, duration)
	total, hot, cold := 0.0, 0, 0
	for i, n := range masters {
		cpu[i] += n.CPU().Seconds()
		if total += cpu[i]; n == h.cluster.MasterOf(h.key) {
			hot = gets[i] + servedGets(h.t, n)
		} else {
			cold += gets[i] + servedGets(h.t, n)
		}
	}
	// Its master has as many reads of cold keys as each of the others.
	forwarded, busiest := float64(hot-cold/(len(masters)-1)), slices.Max(cpu)
	record(m.String(), "a second", s.perSecond)
	record(m.String(), "% of the key's reads forwarded", 100*forwarded/(forwarded+float64(h.localReads()-before)))
	record(m.String(), "busiest master's CPU / mean of the others", busiest*float64(len(cpu)-1)/(total-busiest))
}

// servedGets returns how many GETs a node has run as an owner.
func servedGets(t harness.T, n *harness.Node) (calls int) {
	if stats := harness.Fields(n.Do("INFO", "commandstats").Str)["cmdstat_get"]; stats != "" {
		_, err := fmt.Sscanf(stats, "calls=%d", &calls)
		harness.Must(t, err)
	}
	return calls
}

// readLightly keeps the key hot on every node, and leaves the cores mostly idle.
func (h proxyHotLoad) readLightly(duration time.Duration) {
	var readers errgroup.Group
	for _, n := range h.cluster.Nodes {
		conn := n.DialProxy()
		readers.Go(func() (err error) {
			for end := time.Now().Add(duration); err == nil && time.Now().Before(end); time.Sleep(time.Millisecond) {
				_, err = conn.Do("GET", h.key)
			}
			return err
		})
	}
	harness.Must(h.t, readers.Wait())
}

func (h proxyHotLoad) measureWrites(record recorder, work string, writes int, read func()) {
	conn := h.cluster.ReplicaOf(h.key).DialProxy()
	keys := []string{h.key, "{" + h.key + "}cold"}
	took := make([][]float64, len(keys))
	var writer errgroup.Group
	writer.Go(func() error {
		for i := range writes * len(keys) {
			time.Sleep(hotWritePause / time.Duration(len(keys)))
			value, began := strings.Repeat(strconv.Itoa(i%10), valueSize), time.Now()
			if _, err := conn.Do("SET", keys[i%len(keys)], value); err != nil {
				return err
			}
			took[i%len(keys)] = append(took[i%len(keys)], milliseconds(time.Since(began)))
		}
		return nil
	})
	read()
	harness.Must(h.t, writer.Wait())
	record(work, "hot key, median ms", quantile(took[0], 0.5))
	record(work, "cold key, median ms", quantile(took[1], 0.5))
}
