package config

import (
	"math"
	"time"
)

// Directive is one row of the table.
type Directive struct {
	Name    string
	Default string
	Live    bool // CONFIG SET may change it
	Help    string
	value   value
}

// Directives returns the table, in the order of the manual.
func Directives() []Directive { return directives }

var directives = []Directive{
	{
		Name: "port", Default: "6379", Help: "Port for clients. 0 picks a free one.",
		value: port(func(c *Config) *int { return &c.Port }),
	},
	{
		Name: "bind", Default: "127.0.0.1", Help: "Addresses to listen on. `*` is every IPv4 address, `::*` every IPv6 one; a leading `-` marks one that may be missing.",
		value: addresses(func(c *Config) *[]string { return &c.Bind }),
	},
	{
		Name: "bind-source-addr", Help: "Address from which peers are dialed.",
		value: ip(func(c *Config) *string { return &c.BindSourceAddr }),
	},
	{
		Name: "protected-mode", Default: "yes", Live: true, Help: "Refuse clients that do not come from loopback.",
		value: yesNo(func(c *Config) *bool { return &c.ProtectedMode }),
	},
	{
		Name: "dir", Default: ".", Help: "Directory for the node's files. Each node needs its own.",
		value: text(func(c *Config) *string { return &c.Dir }),
	},
	{
		Name: "cluster-enabled", Default: "no", Help: "Start blank and wait to be made part of a cluster. Otherwise the node owns all slots.",
		value: yesNo(func(c *Config) *bool { return &c.ClusterEnabled }),
	},
	{
		Name: "cluster-port", Default: "0", Help: "Port for peers, TCP and UDP. 0 means `port` + 10000.",
		value: port(func(c *Config) *int { return &c.ClusterPort }),
	},
	{
		Name: "cluster-announce-ip", Help: "Address at which clients and peers reach this node.",
		value: text(func(c *Config) *string { return &c.ClusterAnnounceIP }),
	},
	{
		Name: "cluster-announce-port", Default: "0", Help: "Port at which clients reach this node, if not `port`.",
		value: port(func(c *Config) *int { return &c.ClusterAnnouncePort }),
	},
	{
		Name: "cluster-announce-bus-port", Default: "0", Help: "Port at which peers reach this node, if not `cluster-port`.",
		value: port(func(c *Config) *int { return &c.ClusterAnnounceBusPort }),
	},
	{
		Name: "cluster-node-timeout", Default: "500", Live: true, Help: "Milliseconds for which a silent master keeps its place.",
		value: duration(time.Millisecond, 50, func(c *Config) *time.Duration { return &c.ClusterNodeTimeout }),
	},
	{
		Name: "join", Help: "Nodes with which to form or join a cluster, as `host[:port],...`. Implies `cluster-enabled yes`.",
		value: seeds(func(c *Config) *[]string { return &c.Join }),
	},
	{
		Name: "cluster-masters", Default: "3", Help: "Masters in a cluster formed by `join`.",
		value: integer(1, 1000, func(c *Config) *int { return &c.ClusterMasters }),
	},
	{
		Name: "cluster-replicas", Default: "1", Help: "Replicas for each master in a cluster formed by `join`.",
		value: integer(0, 100, func(c *Config) *int { return &c.ClusterReplicas }),
	},
	{
		Name: "zone", Help: "Name of what fails together with this node, such as a rack. The default is its host.",
		value: text(func(c *Config) *string { return &c.Zone }),
	},
	{
		Name: "appendonly", Default: "no", Help: "Keep the data on disk, in `dir`.",
		value: yesNo(func(c *Config) *bool { return &c.AppendOnly }),
	},
	{
		Name: "appendfsync", Default: "everysec", Help: "When the log is synced to disk: `always`, `everysec` or `no`.",
		value: oneOf(func(c *Config) *string { return &c.AppendFsync }, "always", "everysec", "no"),
	},
	{
		Name: "save", Live: true, Help: "Only `\"\"`: Shoal writes no RDB files.",
		value: fixed("", `Shoal writes no RDB files; use save "", and appendonly yes to keep data on disk`),
	},
	{
		Name: "maxmemory", Default: "0", Live: true, Help: "Limit on the node's memory. 0 means none.",
		value: size(0, func(c *Config) *int64 { return &c.MaxMemory }),
	},
	{
		Name: "maxmemory-policy", Default: "allkeys-lfu", Live: true, Help: "What to evict at `maxmemory`.",
		value: oneOf(func(c *Config) *string { return &c.MaxMemoryPolicy },
			"volatile-lru", "volatile-lfu", "volatile-random", "volatile-ttl",
			"allkeys-lru", "allkeys-lfu", "allkeys-random", "noeviction"),
	},
	{
		Name: "maxclients", Default: "10000", Live: true, Help: "Most clients connected at once.",
		value: integer(1, math.MaxInt32, func(c *Config) *int { return &c.MaxClients }),
	},
	{
		Name: "timeout", Default: "0", Live: true, Help: "Seconds after which an idle client is disconnected. 0 means never.",
		value: duration(time.Second, 0, func(c *Config) *time.Duration { return &c.Timeout }),
	},
	{
		Name: "tcp-keepalive", Default: "300", Live: true, Help: "Seconds of silence before TCP probes a new client. 0 means never.",
		value: duration(time.Second, 0, func(c *Config) *time.Duration { return &c.TCPKeepAlive }),
	},
	{
		Name: "proto-max-bulk-len", Default: "512mb", Live: true, Help: "Longest argument of a request.",
		value: size(1<<20, func(c *Config) *int64 { return &c.ProtoMaxBulkLen }),
	},
	{
		Name: "client-query-buffer-limit", Default: "1gb", Live: true, Help: "Most input that one client may have waiting to run.",
		value: size(1<<20, func(c *Config) *int64 { return &c.ClientQueryBufferLimit }),
	},
	{
		Name: "tracking-table-max-keys", Default: "1000000", Live: true, Help: "Most keys remembered for CLIENT TRACKING; others are invalidated early. 0 means no limit.",
		value: integer(0, math.MaxInt32, func(c *Config) *int { return &c.TrackingTableMaxKeys }),
	},
	{
		Name: "loglevel", Default: "notice", Live: true, Help: "`debug`, `verbose`, `notice`, `warning` or `nothing`.",
		value: oneOf(func(c *Config) *string { return &c.LogLevel }, "debug", "verbose", "notice", "warning", "nothing"),
	},
	{
		Name: "logfile", Help: "File to which the log is appended. The default is standard output.",
		value: text(func(c *Config) *string { return &c.LogFile }),
	},
	{
		Name: "pprof-port", Default: "0", Help: "Serve Go's profiles at `http://127.0.0.1:PORT/debug/pprof/`. 0 means off.",
		value: port(func(c *Config) *int { return &c.PprofPort }),
	},
	{
		Name: "databases", Default: "1", Help: "Always reads 1, whatever is set: there is only database 0.",
		value: constant("1"),
	},
	{
		Name: "cluster-databases", Default: "1", Help: "The same, under Valkey's name.",
		value: constant("1"),
	},
}
