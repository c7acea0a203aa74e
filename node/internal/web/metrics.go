package web

import (
	"net/http"
	"strconv"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/shoal-cache/shoal/node/internal/overview"
)

// plain lists the metrics that are one field of INFO each. Those whose names end in _total are counters.
var plain = []struct{ field, name, help string }{
	{"uptime_in_seconds", "uptime_seconds", "Time since the node started."},
	{"connected_clients", "connected_clients", "Clients that are connected."},
	{"blocked_clients", "blocked_clients", "Clients whose command is waiting."},
	{"tracking_total_keys", "tracked_keys", "Keys that clients have asked to be told about."},
	{"total_connections_received", "connections_total", "Connections accepted."},
	{"rejected_connections", "rejected_connections_total", "Connections turned away."},
	{"evicted_clients", "evicted_clients_total", "Clients disconnected for maxmemory-clients."},
	{"total_net_input_bytes", "received_bytes_total", "Bytes read from clients."},
	{"total_net_output_bytes", "sent_bytes_total", "Bytes written to clients."},
	{"used_memory", "memory_used_bytes", "Memory in use."},
	{"used_memory_rss", "memory_resident_bytes", "Resident size of the process."},
	{"mem_clients_normal", "memory_clients_bytes", "Input, replies and messages that clients hold."},
	{"maxmemory", "memory_max_bytes", "The maxmemory setting; 0 is no limit."},
	{"keyspace_hits", "keyspace_hits_total", "Reads that found their key."},
	{"keyspace_misses", "keyspace_misses_total", "Reads that did not."},
	{"expired_keys", "expired_keys_total", "Keys that expired."},
	{"evicted_keys", "evicted_keys_total", "Keys that were evicted."},
	{"hot_keys", "hot_keys", "Keys of this node that take over a tenth of the cluster's reads."},
	{"leases_held", "leases", "Fill leases that are held."},
	{"leases_granted", "leases_granted_total", "Fill leases granted."},
	{"connected_slaves", "connected_replicas", "Replicas that this master is in touch with."},
	{"failover_ready", "failover_ready", "1 on a master whose shard would survive the loss of any one node, host or zone."},
	{"disk_ok", "disk_ok", "0 on a node that cannot write its disk, and has stopped voting."},
	{"witnessed_shards", "witnessed_shards", "Witnesses that this node hosts."},
	{"master_repl_offset", "replication_offset", "Index of the last applied log entry."},
	{"raft_term", "raft_term", "Rises with each election in the node's shard."},
	{"raft_log_bytes", "raft_log_bytes", "Log held in memory."},
	{"copies_sent", "copies_sent_total", "Full copies sent to replicas."},
	{"copies_received", "copies_received_total", "Full copies received."},
	{"cluster_slots_ok", "cluster_slots_served", "Slots that have a master, as this node sees it."},
	{"cluster_known_nodes", "cluster_nodes", "Nodes that this one knows."},
}

func metrics(info func() overview.Info, sources Sources) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector(info), sources, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError})
}

// collector turns INFO into metrics.
type collector func() overview.Info

// Describe says nothing, since the commands that have been called are not known ahead.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(out chan<- prometheus.Metric) {
	info, emit := c(), emitter{out: out}.number
	for _, m := range plain {
		if value, err := strconv.ParseFloat(info[m.field], 64); err == nil {
			emit(m.name, m.help, value, nil)
		}
	}
	emit("node_info", "The node's build and role.", 1, prometheus.Labels{"version": info["shoal_version"], "role": strings.Replace(info["role"], "slave", "replica", 1)})
	counts, keys, expires := info.KeyCounts()
	for _, c := range counts {
		emit("database_keys", "Keys that the node holds in one database.", float64(c.Keys), prometheus.Labels{"db": strconv.Itoa(c.Database)})
	}
	emit("keys", "Keys that the node holds.", float64(keys), nil)
	emit("expiring_keys", "Keys that have a TTL.", float64(expires), nil)
	for field := range info {
		if command, ok := strings.CutPrefix(field, "cmdstat_"); ok {
			stats, labels := info.Part(field), prometheus.Labels{"command": command}
			emit("commands_total", "Commands that ran.", float64(stats.Int("calls")), labels)
			emit("command_seconds_total", "Time spent running commands, without the wait for commit.", float64(stats.Int("usec"))/1e6, labels)
		}
		if code, ok := strings.CutPrefix(field, "errorstat_"); ok {
			emit("errors_total", "Error replies.", float64(info.Part(field).Int("count")), prometheus.Labels{"code": code})
		}
	}
}
