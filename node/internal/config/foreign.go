package config

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// refusal is a directive of Redis or Valkey that Shoal cannot obey and must not ignore.
type refusal struct {
	name     string
	harmless string // the value with which it asks for nothing
	reason   string
}

var refusals = []refusal{
	{"masteruser", "default", "peers share one secret, masterauth"},
	{"primaryuser", "default", "peers share one secret, masterauth"},
	{"rename-command", "", "commands cannot be renamed; take them away with a line such as: user default on >password ~* &* +@all -flushall"},
	{"tls-ciphers", "", "the cipher suites are fixed; tls-protocols TLSv1.3 narrows them"},
	{"tls-ciphersuites", "", "the cipher suites of TLS 1.3 are fixed"},
	{"tls-key-file-pass", "", "the key file must not be encrypted"},
	{"tls-client-key-file-pass", "", "the key file must not be encrypted"},
	{"tls-auth-clients-user", "off", "a certificate does not log a client in"},
	{"unixsocket", "", "Shoal listens on TCP only"},
	{"rdma-port", "0", "Shoal listens on TCP only"},
	{"sentinel", "", "Shoal fails over by itself; proxy-port answers the clients of Sentinel"},
	{"import-mode", "no", "keys always expire and are evicted"},
	{"replicaof", "no one", "replicas are made with CLUSTER REPLICATE or join"},
	{"slaveof", "no one", "replicas are made with CLUSTER REPLICATE or join"},
	{"min-replicas-to-write", "0", "a master whose replica is lost goes on taking writes; use WAIT to check"},
	{"min-slaves-to-write", "0", "a master whose replica is lost goes on taking writes; use WAIT to check"},
	{"cluster-replica-no-failover", "no", "a replica in sync always takes over"},
	{"cluster-slave-no-failover", "no", "a replica in sync always takes over"},
	{"loadmodule", "", "Shoal has no modules"},
}

// check returns an error unless the value asks for nothing. It leaves the value out, which may be a secret.
func (r refusal) check(text string) error {
	if text == "" || strings.EqualFold(text, r.harmless) {
		return nil
	}
	return fmt.Errorf("%s is not supported: %s", r.name, r.reason)
}

func refusalOf(name string) (refusal, bool) {
	if i := slices.IndexFunc(refusals, func(r refusal) bool { return r.name == name }); i >= 0 {
		return refusals[i], true
	}
	return refusal{}, false
}

// encodings are the directives that tune Redis's encodings, with its defaults. They
// have no effect, but tools and test suites set them and read them back.
var encodings = []Setting{
	{"hash-max-listpack-entries", "512"}, {"hash-max-ziplist-entries", "512"},
	{"hash-max-listpack-value", "64"}, {"hash-max-ziplist-value", "64"},
	{"list-max-listpack-size", "-2"}, {"list-max-ziplist-size", "-2"}, {"list-compress-depth", "0"},
	{"set-max-intset-entries", "512"}, {"set-max-listpack-entries", "128"}, {"set-max-listpack-value", "64"},
	{"zset-max-listpack-entries", "128"}, {"zset-max-ziplist-entries", "128"},
	{"zset-max-listpack-value", "64"}, {"zset-max-ziplist-value", "64"},
	{"hll-sparse-max-bytes", "3000"}, {"stream-node-max-bytes", "4096"}, {"stream-node-max-entries", "100"},
}

// known is the table, followed by the directives that have no effect.
var known = func() []Directive {
	all := slices.Clone(directives)
	for _, e := range encodings {
		all = append(all, Directive{Name: e.Name, Default: e.Value, Live: true, inert: true, value: encoding(e.Name)})
	}
	for _, name := range meaningless {
		all = append(all, Directive{Name: name, Live: true, inert: true, noDefault: true, value: anyText(name)})
	}
	return all
}()

// keep stores the value of a directive that only reads back. Earlier Configs share the old map.
func (c *Config) keep(name, text string) {
	next := map[string]string{}
	maps.Copy(next, c.kept)
	next[name], c.kept = text, next
}

func encoding(name string) value {
	name = strings.Replace(name, "ziplist", "listpack", 1)
	return value{
		set: func(c *Config, text string) error {
			digits, negative := strings.CutPrefix(text, "-")
			n, err := parseSize(digits, 0)
			if err != nil {
				return err
			}
			if negative {
				n = -n
			}
			c.keep(name, strconv.FormatInt(n, 10))
			return nil
		},
		get: func(c *Config) string { return c.kept[name] },
	}
}

// RedisFiles returns the names under which a Redis with these settings, or with none, would keep its data in Dir.
func (c *Config) RedisFiles() (snapshots, logs []string) {
	given := func(names ...string) []string {
		return slices.DeleteFunc(names, func(name string) bool { return name == "" })
	}
	return given(c.kept["dbfilename"], "dump.rdb"), given(c.kept["appenddirname"], "appendonlydir", c.kept["appendfilename"], "appendonly.aof")
}

// maxKept bounds a value that is kept only to be read back.
const maxKept = 4096

func anyText(name string) value {
	return value{
		set: func(c *Config, text string) error {
			if len(text) > maxKept {
				return fmt.Errorf("argument must be at most %d bytes long", maxKept)
			}
			c.keep(name, text)
			return nil
		},
		get:  func(c *Config) string { return c.kept[name] },
		list: true,
	}
}

// onceIgnored are the directives for which the first release took any value. So that an upgraded
// node starts with its old file, a bad one earns only a warning.
var onceIgnored = []string{"busy-reply-threshold", "hide-user-data-from-log", "maxmemory-clients"}

// meaningless lists the directives of Redis and Valkey that tune what Shoal does not have,
// with their old and hidden names. They take any value, and are named once in the log.
var meaningless = strings.Fields(`
	active-defrag-cycle-max active-defrag-cycle-min active-defrag-cycle-us active-defrag-ignore-bytes
	active-defrag-max-scan-fields active-defrag-threshold-lower active-defrag-threshold-upper active-expire-effort
	activedefrag activerehashing always-show-logo aof-disable-auto-gc aof-load-corrupt-tail-max-size aof-load-truncated
	aof-rewrite-cpulist aof-rewrite-incremental-fsync aof-timestamp-enabled aof-use-rdb-preamble aof_rewrite_cpulist
	appenddirname appendfilename array-slice-size array-sparse-kmax array-sparse-kmin auto-aof-rewrite-min-size
	auto-aof-rewrite-percentage bgsave-cpulist bgsave_cpulist bio-cpulist bio_cpulist
	cluster-allow-pubsubshard-when-down cluster-allow-reads-when-down cluster-allow-replica-migration
	cluster-announce-client-ipv4 cluster-announce-client-ipv6 cluster-announce-client-port cluster-announce-client-tls-port
	cluster-announce-human-nodename cluster-blacklist-ttl cluster-compatibility-sample-ratio cluster-config-file
	cluster-config-save-behavior cluster-link-sendbuf-limit cluster-manual-failover-timeout cluster-message-gossip-perc
	cluster-migration-barrier cluster-ping-interval cluster-replica-validity-factor cluster-require-full-coverage
	cluster-slave-validity-factor cluster-slot-migration-handoff-max-lag-bytes cluster-slot-migration-log-max-len
	cluster-slot-migration-max-archived-tasks cluster-slot-migration-sync-buffer-drain-timeout
	cluster-slot-migration-write-pause-timeout cluster-slot-stats-enabled commandlog-large-reply-max-len
	commandlog-large-request-max-len commandlog-reply-larger-than commandlog-request-larger-than crash-log-enabled
	crash-memcheck-enabled daemonize dbfilename debug-context disable-thp dual-channel-replication-enabled dynamic-hz
	enable-debug-assert enable-debug-command enable-module-command enable-protected-configs events-per-io-thread
	extended-redis-compatibility hash-seed hz ignore-warnings io-threads io-threads-always-active io-threads-do-reads
	jemalloc-bg-thread key-load-delay key-memory-histograms latency-tracking latency-tracking-info-percentiles
	lazyexpire-nested-arbitrary-keys lazyfree-lazy-eviction lazyfree-lazy-expire lazyfree-lazy-server-del
	lazyfree-lazy-user-del lazyfree-lazy-user-flush lfu-decay-time lfu-log-factor list-max-ziplist-entries
	list-max-ziplist-value loading-process-events-interval-bytes locale-collate log-timestamp-format lookahead
	lua-enable-deprecated-api lua-enable-insecure-api lua-replicate-commands max-new-connections-per-cycle
	max-new-tls-connections-per-cycle maxmemory-eviction-tenacity maxmemory-samples min-io-threads-avoid-copy-reply
	min-replicas-max-lag min-slaves-max-lag min-string-size-avoid-copy-reply min-string-size-avoid-copy-reply-threaded mptcp
	no-appendfsync-on-rewrite oom-score-adj oom-score-adj-values pidfile prefetch-batch-max-size proc-title-template
	propagation-error-behavior rdb-del-sync-files rdb-key-save-delay rdb-save-incremental-fsync rdb-version-check
	rdbchecksum rdbcompression rdma-bind rdma-completion-vector rdma-rx-size repl-backlog-size repl-backlog-ttl
	repl-disable-tcp-nodelay repl-diskless-load repl-diskless-sync repl-diskless-sync-delay repl-diskless-sync-max-replicas
	repl-mptcp repl-ping-replica-period repl-ping-slave-period repl-rdb-channel repl-timeout replica-announce-ip
	replica-announce-port replica-announced replica-full-sync-buffer-limit replica-ignore-disk-write-errors
	replica-ignore-maxmemory replica-lazy-flush replica-priority replica-read-only replica-serve-stale-data
	sanitize-dump-payload server-cpulist server_cpulist set-proc-title shutdown-on-sigint shutdown-on-sigterm
	shutdown-timeout slave-announce-ip slave-announce-port slave-ignore-maxmemory slave-lazy-flush slave-priority
	slave-read-only slave-serve-stale-data slot-migration-max-failover-repl-bytes slowlog-entry-max-argc
	slowlog-entry-max-string-len socket-mark-id stop-writes-on-bgsave-error
	supervised syslog-enabled syslog-facility syslog-ident tcp-backlog tls-auto-reload-interval tls-dh-params-file
	tls-prefer-server-ciphers tls-session-cache-size tls-session-cache-timeout tls-session-caching unixsocketgroup
	unixsocketperm use-exit-on-panic vset-force-single-threaded-execution watchdog-period`)
