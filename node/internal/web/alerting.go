package web

import (
	"maps"
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/shoal-cache/shoal/gossip"
	"github.com/shoal-cache/shoal/node/internal/certs"
	"github.com/shoal-cache/shoal/node/internal/cluster"
	"github.com/shoal-cache/shoal/node/internal/cluster/state"
	"github.com/shoal-cache/shoal/node/internal/command"
	"github.com/shoal-cache/shoal/node/internal/events"
	"github.com/shoal-cache/shoal/node/internal/latency"
	"github.com/shoal-cache/shoal/replication"
)

// Sources are where the metrics come from that INFO does not have. Each of those is labelled with
// the node, its shard and its zone. The metrics of the first release keep the labels that they had.
type Sources struct {
	Cluster  *cluster.Observer
	Events   *events.Log
	Commands *command.Table
	Syncs    *latency.Buckets
	Certs    *certs.Source // nil without TLS
}

// counted lists the metrics that count one kind of event.
var counted = []struct {
	kind       events.Kind
	name, help string
}{
	{events.DataLost, "data_loss_events_total", "Times that any shard lost data."},
	{events.Failover, "failovers_total", "Times that a master of any shard failed and was replaced."},
	{events.Handover, "handovers_total", "Times that a master of any shard handed over on purpose."},
	{events.SlotsUnserved, "outages_total", "Times that slots of any shard were unserved for longer than an election takes."},
}

// Describe implements prometheus.Collector. It says nothing, since the labels change.
func (Sources) Describe(chan<- *prometheus.Desc) {}

// Collect implements prometheus.Collector.
func (s Sources) Collect(out chan<- prometheus.Metric) {
	now := s.Cluster.State()
	self := now.Topology.Self()
	e := emitter{out, prometheus.Labels{"node": self.Addr(), "shard": self.Shard, "zone": self.Zone}}
	e.number("node_labels", "Always 1. Join it to a metric that lacks these labels.", 1, prometheus.Labels{"id": self.ID})
	for _, m := range counted {
		e.number(m.name, m.help+" Every node counts all since it first ran.", float64(s.Events.Count(m.kind)), nil)
	}
	down := 0
	for _, n := range now.Topology.Nodes() {
		if now.Topology.Health(n.ID) == gossip.Failed {
			down++
		}
	}
	e.number("nodes_down", "Nodes of the cluster that do not answer this one.", float64(down), nil)
	if status, _ := s.Cluster.Replication(); status.Role == replication.Master {
		collectShard(e, now, status)
	}
	for _, cmd := range s.Commands.All() {
		if counts := cmd.Durations(); counts.Total() > 0 {
			const help = "Time from the start of a command until its reply may be sent, with the wait for commit."
			e.histogram("command_duration_seconds", help, counts, prometheus.Labels{"command": cmd.Spec.Name})
		}
	}
	e.histogram("fsync_duration_seconds", "Time that each fsync of a log, a snapshot or a vote took.", s.Syncs.Counts(), nil)
	if s.Certs != nil {
		const name, help = "tls_certificate_expiry_timestamp_seconds", "When a certificate in use runs out."
		server, client := s.Certs.Expiry()
		e.number(name, help, float64(server.Unix()), prometheus.Labels{"certificate": "server"})
		e.number(name, help, float64(client.Unix()), prometheus.Labels{"certificate": "client"})
	}
}

// collectShard emits what only a master knows.
func collectShard(e emitter, now *state.State, status replication.Status) {
	inSync := 0
	for _, f := range status.Followers {
		replica, known := now.Topology.Node(f.Node)
		if f.Witness || !known {
			continue
		}
		if f.InSync && !f.Down {
			inSync++
		}
		labels := prometheus.Labels{"replica": replica.Addr()}
		e.number("replication_lag_entries", "On a master, the log entries that a replica has yet to apply.", float64(status.Lag(f)), labels)
	}
	replicas := max(len(now.Topology.Members(status.Shard))-1, 0)
	e.number("shard_slots", "On a master, the slots that its shard owns.", float64(now.SlotCount(status.Shard)), nil)
	e.number("shard_replicas", "On a master, the other nodes of its shard, alive or not.", float64(replicas), nil)
	e.number("shard_replicas_in_sync", "On a master, those of them that are in sync.", float64(inSync), nil)
}

// emitter sends metrics that have some labels in common.
type emitter struct {
	out    chan<- prometheus.Metric
	common prometheus.Labels
}

func (e emitter) describe(name, help string, labels prometheus.Labels) *prometheus.Desc {
	all := prometheus.Labels{}
	maps.Copy(all, e.common)
	maps.Copy(all, labels)
	for label, value := range all {
		all[label] = strings.ToValidUTF8(value, "?") // operators name zones, and scripts make up error codes
	}
	return prometheus.NewDesc("shoal_"+name, help, nil, all)
}

// number sends a counter if the name ends in _total, and else a gauge.
func (e emitter) number(name, help string, value float64, labels prometheus.Labels) {
	kind := prometheus.GaugeValue
	if strings.HasSuffix(name, "_total") {
		kind = prometheus.CounterValue
	}
	e.out <- prometheus.MustNewConstMetric(e.describe(name, help, labels), kind, value)
}

func (e emitter) histogram(name, help string, counts latency.Counts, labels prometheus.Labels) {
	buckets := make(map[float64]uint64, len(latency.Bounds))
	var within int64
	for i, bound := range latency.Bounds {
		within += counts.Within[i]
		buckets[bound.Seconds()] = uint64(within)
	}
	e.out <- prometheus.MustNewConstHistogram(e.describe(name, help, labels), uint64(counts.Total()), float64(counts.Nanos)/1e9, buckets)
}
