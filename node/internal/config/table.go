package config

import (
	"math"
	"time"
)

// Directive is one row of the table.
type Directive struct {
	Name    string
	Alias   string // another name for it, if Redis or Valkey has one
	Default string
	Live    bool // CONFIG SET may change it
	Secret  bool // its value must reach no log or error
	Help    string
	value   value

	inert     bool // it has no effect
	noDefault bool // CONFIG GET lists it only once it has been given
}

// Directives returns the table, in the order of the manual.
func Directives() []Directive { return directives }

// maxLogLen bounds the logs that a node keeps in memory.
const maxLogLen = 1_000_000

var directives = []Directive{
	{
		Name: "port", Default: "6379", Help: "Port for clients. 0 picks a free one, or with `tls-port` opens none.",
		value: port(func(c *Config) *int { return &c.Port }),
	},
	{
		Name: "proxy-port", Default: "0", Help: "Port on which the cluster looks like [one standalone Redis](plain-clients.md). 0 means off.",
		value: port(func(c *Config) *int { return &c.ProxyPort }),
	},
	{
		Name: "proxy-tls-port", Default: "0", Help: "The same for clients that speak TLS.",
		value: port(func(c *Config) *int { return &c.TLS.ProxyPort }),
	},
	{
		Name: "proxy-split-multi", Default: "no", Live: true, Help: "A proxy port runs a transaction over several slots slot by slot, and so not atomically, unless it has `WATCH`.",
		value: yesNo(func(c *Config) *bool { return &c.ProxySplitMulti }),
	},
	{
		Name: "proxy-sentinel-names", Default: "mymaster", Live: true, Help: "The master names that `SENTINEL MASTERS` lists on a proxy port. Its other queries take any name.",
		value: wordList("a master", func(c *Config) *[]string { return &c.SentinelNames }),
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
		Name: "requirepass", Live: true, Secret: true, Help: "Password of the default user. Also read from `SHOAL_REQUIREPASS`.",
		value: text(func(c *Config) *string { return &c.RequirePass }),
	},
	{
		Name: "requirepass-file", Help: "File that holds `requirepass`.",
		value: text(func(c *Config) *string { return &c.RequirePassFile }),
	},
	{
		Name: "masterauth", Alias: "primaryauth", Live: true, Secret: true, Help: "Secret that [peers](security.md#peers) must know; `requirepass` by default. Also read from `SHOAL_MASTERAUTH`.",
		value: text(func(c *Config) *string { return &c.MasterAuth }),
	},
	{
		Name: "masterauth-file", Help: "File that holds `masterauth`.",
		value: text(func(c *Config) *string { return &c.MasterAuthFile }),
	},
	{
		Name: "masterauth-previous", Secret: true, Help: "The peers' secret before this one, or `nopass`, while it is [changed by restarts](security.md#changing-the-secret). Also read from `SHOAL_MASTERAUTH_PREVIOUS`.",
		value: text(func(c *Config) *string { return &c.PreviousAuth }),
	},
	{
		Name: "masterauth-previous-file", Help: "File that holds `masterauth-previous`.",
		value: text(func(c *Config) *string { return &c.PreviousAuthFile }),
	},
	{
		Name: "aclfile", Help: "File of users, for ACL LOAD and SAVE. Without it, `user NAME RULE...` lines define them.",
		value: text(func(c *Config) *string { return &c.ACLFile }),
	},
	{
		Name: "acl-pubsub-default", Default: "resetchannels", Live: true, Help: "The channels of a new user: `resetchannels` or `allchannels`.",
		value: oneOf(func(c *Config) *string { return &c.ACLPubSubDefault }, "allchannels", "resetchannels"),
	},
	{
		Name: "acllog-max-len", Default: "128", Live: true, Help: "Entries kept in ACL LOG.",
		value: integer(0, maxLogLen, func(c *Config) *int { return &c.ACLLogMaxLen }),
	},
	{
		Name: "tls-port", Default: "0", Help: "Port for clients that speak TLS. 0 means off.",
		value: port(func(c *Config) *int { return &c.TLS.Port }),
	},
	{
		Name: "tls-cert-file", Live: true, Help: "The node's certificate and its chain, in PEM.",
		value: text(func(c *Config) *string { return &c.TLS.CertFile }),
	},
	{
		Name: "tls-key-file", Live: true, Help: "Its private key.",
		value: text(func(c *Config) *string { return &c.TLS.KeyFile }),
	},
	{
		Name: "tls-client-cert-file", Live: true, Help: "Certificate shown when dialing peers, if not `tls-cert-file`.",
		value: text(func(c *Config) *string { return &c.TLS.ClientCertFile }),
	},
	{
		Name: "tls-client-key-file", Live: true, Help: "Its private key.",
		value: text(func(c *Config) *string { return &c.TLS.ClientKeyFile }),
	},
	{
		Name: "tls-ca-cert-file", Live: true, Help: "Authorities that vouch for clients and peers.",
		value: text(func(c *Config) *string { return &c.TLS.CACertFile }),
	},
	{
		Name: "tls-ca-cert-dir", Live: true, Help: "A directory of more such files.",
		value: text(func(c *Config) *string { return &c.TLS.CACertDir }),
	},
	{
		Name: "tls-auth-clients", Default: "yes", Live: true, Help: "Whether clients must show a certificate: `yes`, `no` or `optional`.",
		value: oneOf(func(c *Config) *string { return &c.TLS.AuthClients }, "no", "yes", "optional"),
	},
	{
		Name: "tls-protocols", Live: true, Help: "`TLSv1.2`, `TLSv1.3`, or by default both.",
		value: tlsProtocols(func(c *Config) *string { return &c.TLS.Protocols }),
	},
	{
		Name: "tls-cluster", Default: "no", Help: "Peers speak TLS, and clients are redirected to `tls-port`.",
		value: yesNo(func(c *Config) *bool { return &c.TLS.Cluster }),
	},
	{
		Name: "tls-replication", Default: "no", Help: "Implies `tls-cluster yes`.",
		value: yesNo(func(c *Config) *bool { return &c.TLS.Replication }),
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
		Name: "cluster-announce-ip", Live: true, Help: "Address at which clients and peers reach this node. A host name goes to clients as it is; peers get the address that it has when it is set.",
		value: host(func(c *Config) *string { return &c.ClusterAnnounceIP }),
	},
	{
		Name: "cluster-announce-hostname", Live: true, Help: "Host name at which clients reach this node.",
		value: hostname(func(c *Config) *string { return &c.ClusterAnnounceHostname }),
	},
	{
		Name: "cluster-preferred-endpoint-type", Default: "ip", Live: true, Help: "How redirects name a node: `ip` or `hostname`.",
		value: oneOf(func(c *Config) *string { return &c.PreferredEndpoint }, "ip", "hostname"),
	},
	{
		Name: "cluster-announce-port", Default: "0", Live: true, Help: "Port at which clients reach this node, if not `port`.",
		value: port(func(c *Config) *int { return &c.ClusterAnnouncePort }),
	},
	{
		Name: "cluster-announce-tls-port", Default: "0", Live: true, Help: "The same, and stronger, if clients are sent to `tls-port`.",
		value: port(func(c *Config) *int { return &c.ClusterAnnounceTLSPort }),
	},
	{
		Name: "cluster-announce-bus-port", Default: "0", Live: true, Help: "Port at which peers reach this node, if not `cluster-port`.",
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
		Name: "cluster-masters", Default: "3", Help: "Masters in a cluster formed by `join`. Set for the whole cluster, it also [grows](operations.md#growing-shrinking-and-rebalancing) one.",
		value: integer(1, 1000, func(c *Config) *int { return &c.ClusterMasters }),
	},
	{
		Name: "cluster-replicas", Default: "1", Help: "Replicas for each master in a cluster formed by `join`.",
		value: integer(0, 100, func(c *Config) *int { return &c.ClusterReplicas }),
	},
	{
		Name: "cluster-spread-masters", Default: "yes", Live: true, Help: "Take part in the handovers that [spread masters](operations.md#where-masters-run) over zones and hosts.",
		value: yesNo(func(c *Config) *bool { return &c.ClusterSpreadMasters }),
	},
	{
		Name: "zone", Alias: "availability-zone", Help: "Name of what fails together with this node, such as a rack. The default is its host.",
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
		Name: "save", Live: true, Help: "Always reads `\"\"`: Shoal writes no RDB files, and warns if asked to.",
		value: fixed("", `Shoal writes no RDB files; use save "", and appendonly yes to keep data on disk`),
	},
	{
		Name: "maxmemory", Default: "0", Live: true, Help: "Limit on the node's memory. 0 means none. In a container with a memory limit, the default is a safe share of that.",
		value: size(0, func(c *Config) *int64 { return &c.MaxMemory }),
	},
	{
		Name: "maxmemory-policy", Default: "allkeys-lfu", Live: true, Help: "What to evict at `maxmemory`.",
		value: oneOf(func(c *Config) *string { return &c.MaxMemoryPolicy },
			"volatile-lru", "volatile-lfu", "volatile-random", "volatile-ttl", "volatile-lrm",
			"allkeys-lru", "allkeys-lfu", "allkeys-random", "allkeys-lrm", "noeviction"),
	},
	{
		Name: "maxmemory-exempt-databases", Live: true, Help: "The [databases](#databases) from which nothing is evicted, as in `1 2`.",
		value: databaseList(func(c *Config) *[]int { return &c.ExemptDatabases }),
	},
	{
		Name: "maxmemory-clients", Default: "auto", Live: true, Help: "Most memory that clients hold together: a size, a percentage of `maxmemory`, or [`auto`](#memory-of-all-clients). 0 means no limit.",
		value: field(func(c *Config) *ClientMemory { return &c.MaxMemoryClients }, parseClientMemory, ClientMemory.String),
	},
	{
		Name: "maxclients", Default: "10000", Live: true, Help: "Most clients connected at once. It shrinks to fit the limit on open files.",
		value: integer(1, math.MaxInt32, func(c *Config) *int { return &c.MaxClients }),
	},
	{
		Name: "timeout", Default: "0", Live: true, Help: "Seconds after which an idle client is disconnected. 0 means never.",
		value: duration(time.Second, 0, func(c *Config) *time.Duration { return &c.Timeout }),
	},
	{
		Name: "tcp-keepalive", Default: "300", Live: true, Help: "Seconds of silence before TCP probes a client. A change does not reach those that have been idle before. 0 means never.",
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
		Name: "client-output-buffer-limit", Default: "normal 0 0 0 slave 256mb 64mb 60 pubsub 32mb 8mb 60", Live: true, Help: "`CLASS HARD SOFT SECONDS`: a client is disconnected with more than HARD unread, or more than SOFT for so long. 0 means no limit.",
		value: outputLimits(),
	},
	{
		Name: "tracking-table-max-keys", Default: "1000000", Live: true, Help: "Most keys remembered for CLIENT TRACKING; others are invalidated early. 0 means no limit.",
		value: integer(0, math.MaxInt32, func(c *Config) *int { return &c.TrackingTableMaxKeys }),
	},
	{
		Name: "notify-keyspace-events", Live: true, Help: "Keyspace events to publish, as Redis's letters; see [pub/sub](pubsub.md).",
		value: eventLetters(func(c *Config) *string { return &c.NotifyKeyspaceEvents }),
	},
	{
		Name: "script-max-memory", Default: "0", Live: true, Help: "Most memory that running scripts hold together. 0 means a quarter of `maxmemory`, between 16mb and 256mb.",
		value: size(0, func(c *Config) *int64 { return &c.ScriptMaxMemory }),
	},
	{
		Name: "busy-reply-threshold", Alias: "lua-time-limit", Default: "5000", Live: true, Help: "Milliseconds after which the commands that wait for a script get `BUSY`. 0 means never.",
		value: duration(time.Millisecond, 0, func(c *Config) *time.Duration { return &c.BusyReplyThreshold }),
	},
	{
		Name: "stream-idmp-duration", Default: "100", Live: true, Help: "Seconds for which a stream remembers an idempotent XADD, unless XCFGSET says otherwise.",
		value: integer(1, 86400, func(c *Config) *int { return &c.StreamIdmpSeconds }),
	},
	{
		Name: "stream-idmp-maxsize", Default: "100", Live: true, Help: "How many of those it remembers for each producer.",
		value: integer(1, 10000, func(c *Config) *int { return &c.StreamIdmpMaxSize }),
	},
	{
		Name: "loglevel", Default: "notice", Live: true, Help: "`debug`, `verbose`, `notice`, `warning` or `nothing`.",
		value: oneOf(func(c *Config) *string { return &c.LogLevel }, "debug", "verbose", "notice", "warning", "nothing"),
	},
	{
		Name: "logfile", Help: "File to which the log is appended. Move it away to rotate it. The default is standard output.",
		value: text(func(c *Config) *string { return &c.LogFile }),
	},
	{
		Name: "log-format", Default: "logfmt", Live: true, Help: "`logfmt`, or `json` for one object a line. Valkey's `legacy` counts as `logfmt`.",
		value: oneOf(func(c *Config) *string { return &c.LogFormat }, "legacy", "logfmt", "json"),
	},
	{
		Name: "hide-user-data-from-log", Default: "no", Live: true, Help: "Keep keys, values, clients' names and what scripts say out of the log.",
		value: yesNo(func(c *Config) *bool { return &c.HideUserData }),
	},
	{
		Name: "slowlog-log-slower-than", Alias: "commandlog-execution-slower-than", Default: "10000", Live: true, Help: "Microseconds from which a command goes into SLOWLOG. -1 means never.",
		value: duration(time.Microsecond, -1, func(c *Config) *time.Duration { return &c.SlowLogSlowerThan }),
	},
	{
		Name: "slowlog-max-len", Alias: "commandlog-slow-execution-max-len", Default: "128", Live: true, Help: "Entries kept in SLOWLOG.",
		value: integer(0, maxLogLen, func(c *Config) *int { return &c.SlowLogMaxLen }),
	},
	{
		Name: "latency-monitor-threshold", Default: "0", Live: true, Help: "Milliseconds from which LATENCY records an event. 0 means never.",
		value: duration(time.Millisecond, 0, func(c *Config) *time.Duration { return &c.LatencyMonitorThreshold }),
	},
	{
		Name: "http-port", Default: "0", Help: "Port for metrics, health checks and the dashboard. 0 means off.",
		value: port(func(c *Config) *int { return &c.HTTPPort }),
	},
	{
		Name: "pprof-port", Default: "0", Help: "Serve Go's profiles at `http://127.0.0.1:PORT/debug/pprof/`. 0 means off.",
		value: port(func(c *Config) *int { return &c.PprofPort }),
	},
	{
		Name: "databases", Default: "16", Help: "How many [databases](#databases) a standalone node and a proxy port offer. More than 1024 count as 1024.",
		value: databaseCount(),
	},
	{
		Name: "cluster-databases", Default: "1", Help: "Always reads 1, whatever is set: the ordinary port of a cluster offers database 0 only.",
		value: constant("1"),
	},
}
