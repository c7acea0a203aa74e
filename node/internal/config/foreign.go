package config

import (
	"maps"
	"slices"
	"strconv"
	"strings"
)

// refusal is a Redis directive that Shoal cannot obey and must not ignore.
type refusal struct {
	name     string
	harmless string // the value with which it asks for nothing
	reason   string
}

var refusals = []refusal{
	{"masteruser", "default", "peers share one secret, masterauth"},
	{"rename-command", "", "commands cannot be renamed; take them away with a line such as: user default on >password ~* &* +@all -flushall"},
	{"tls-ciphers", "", "the cipher suites are fixed; tls-protocols TLSv1.3 narrows them"},
	{"tls-ciphersuites", "", "the cipher suites of TLS 1.3 are fixed"},
	{"tls-key-file-pass", "", "the key file must not be encrypted"},
	{"tls-client-key-file-pass", "", "the key file must not be encrypted"},
	{"tls-auth-clients-user", "off", "a certificate does not log a client in"},
	{"unixsocket", "", "Shoal listens on TCP only"},
	{"replicaof", "no one", "replicas are made with CLUSTER REPLICATE or join"},
	{"slaveof", "no one", "replicas are made with CLUSTER REPLICATE or join"},
	{"min-replicas-to-write", "0", "a master whose replica is lost goes on taking writes; use WAIT to check"},
	{"min-slaves-to-write", "0", "a master whose replica is lost goes on taking writes; use WAIT to check"},
	{"cluster-replica-no-failover", "no", "a replica in sync always takes over"},
	{"cluster-slave-no-failover", "no", "a replica in sync always takes over"},
	{"loadmodule", "", "Shoal has no modules"},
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

// known is the table, followed by the encodings.
var known = func() []Directive {
	all := slices.Clone(directives)
	for _, e := range encodings {
		all = append(all, Directive{Name: e.Name, Default: e.Value, Live: true, inert: true, value: encoding(e.Name)})
	}
	return all
}()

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
			next := map[string]string{}
			maps.Copy(next, c.encodings)
			next[name], c.encodings = strconv.FormatInt(n, 10), next
			return nil
		},
		get: func(c *Config) string { return c.encodings[name] },
	}
}

// meaningless lists the Redis directives that tune what Shoal does not have.
// A file may hold them; they are named once in the log.
var meaningless = strings.Fields(`
	active-defrag-cycle-max active-defrag-cycle-min active-defrag-ignore-bytes active-defrag-max-scan-fields
	active-defrag-threshold-lower active-defrag-threshold-upper active-expire-effort activedefrag activerehashing
	always-show-logo aof-load-corrupt-tail-max-size aof-load-truncated aof-rewrite-cpulist aof-rewrite-incremental-fsync
	aof-timestamp-enabled aof-use-rdb-preamble appenddirname appendfilename auto-aof-rewrite-min-size
	auto-aof-rewrite-percentage bgsave-cpulist bio-cpulist busy-reply-threshold cluster-allow-pubsubshard-when-down
	cluster-allow-reads-when-down cluster-allow-replica-migration cluster-announce-human-nodename
	cluster-compatibility-sample-ratio cluster-config-file cluster-link-sendbuf-limit cluster-migration-barrier
	cluster-replica-validity-factor cluster-require-full-coverage cluster-slave-validity-factor
	cluster-slot-stats-enabled crash-log-enabled crash-memcheck-enabled daemonize dbfilename disable-thp dynamic-hz
	enable-debug-command enable-module-command enable-protected-configs hide-user-data-from-log hz ignore-warnings
	io-threads io-threads-do-reads jemalloc-bg-thread latency-tracking latency-tracking-info-percentiles
	lazyfree-lazy-eviction lazyfree-lazy-expire lazyfree-lazy-server-del lazyfree-lazy-user-del lazyfree-lazy-user-flush
	lfu-decay-time lfu-log-factor locale-collate lookahead lua-time-limit max-new-connections-per-cycle
	max-new-tls-connections-per-cycle maxmemory-eviction-tenacity maxmemory-samples
	min-replicas-max-lag min-slaves-max-lag no-appendfsync-on-rewrite oom-score-adj oom-score-adj-values pidfile
	proc-title-template propagation-error-behavior rdb-del-sync-files rdb-save-incremental-fsync rdbchecksum
	rdbcompression repl-backlog-size repl-backlog-ttl repl-disable-tcp-nodelay repl-diskless-load repl-diskless-sync
	repl-diskless-sync-delay repl-diskless-sync-max-replicas repl-ping-replica-period repl-ping-slave-period repl-timeout
	replica-announce-ip replica-announce-port replica-announced replica-full-sync-buffer-limit
	replica-ignore-disk-write-errors replica-ignore-maxmemory replica-lazy-flush replica-priority replica-read-only
	replica-serve-stale-data sanitize-dump-payload server-cpulist set-proc-title shutdown-on-sigint shutdown-on-sigterm
	shutdown-timeout slave-lazy-flush slave-priority slave-read-only slave-serve-stale-data socket-mark-id
	stop-writes-on-bgsave-error supervised syslog-enabled syslog-facility syslog-ident tcp-backlog tls-dh-params-file
	tls-prefer-server-ciphers tls-session-cache-size tls-session-cache-timeout tls-session-caching unixsocketperm`)
