package config

import "strings"

// refusal is a Redis directive that Shoal cannot obey and must not ignore.
type refusal struct {
	pattern  string // a name, or a prefix and '*'
	harmless string // the value with which it asks for nothing
	reason   string
}

const noAccessControl = "Shoal has no passwords or ACLs, so the node would be open to all"

var refusals = []refusal{
	{"requirepass", "", noAccessControl},
	{"masterauth", "", noAccessControl},
	{"masteruser", "", noAccessControl},
	{"aclfile", "", noAccessControl},
	{"user", "", noAccessControl},
	{"rename-command", "", "commands cannot be renamed or hidden"},
	{"tls-port", "0", "Shoal has no TLS"},
	{"tls-*", "no", "Shoal has no TLS"},
	{"unixsocket", "", "Shoal listens on TCP only"},
	{"replicaof", "no one", "replicas are made with CLUSTER REPLICATE or join"},
	{"slaveof", "no one", "replicas are made with CLUSTER REPLICATE or join"},
	{"min-replicas-to-write", "0", "a master whose replica is lost goes on taking writes; use WAIT to check"},
	{"min-slaves-to-write", "0", "a master whose replica is lost goes on taking writes; use WAIT to check"},
	{"cluster-replica-no-failover", "no", "a replica in sync always takes over"},
	{"cluster-slave-no-failover", "no", "a replica in sync always takes over"},
	{"loadmodule", "", "Shoal has no modules"},
	{"notify-keyspace-events", "", "Shoal sends no keyspace notifications"},
}

func refusalOf(name string) (refusal, bool) {
	for _, r := range refusals {
		prefix, open := strings.CutSuffix(r.pattern, "*")
		if name == r.pattern || (open && strings.HasPrefix(name, prefix)) {
			return r, true
		}
	}
	return refusal{}, false
}

// meaningless lists the Redis directives that tune what Shoal does not have.
// A file may hold them; they are named once in the log.
var meaningless = strings.Fields(`
	acl-pubsub-default acllog-max-len active-defrag-cycle-max active-defrag-cycle-min active-defrag-ignore-bytes
	active-defrag-max-scan-fields active-defrag-threshold-lower active-defrag-threshold-upper active-expire-effort
	activedefrag activerehashing always-show-logo aof-load-truncated aof-rewrite-incremental-fsync
	aof-timestamp-enabled aof-use-rdb-preamble appenddirname appendfilename auto-aof-rewrite-min-size
	auto-aof-rewrite-percentage busy-reply-threshold client-output-buffer-limit cluster-allow-pubsubshard-when-down
	cluster-allow-reads-when-down cluster-allow-replica-migration cluster-announce-hostname
	cluster-announce-human-nodename cluster-config-file cluster-link-sendbuf-limit cluster-migration-barrier
	cluster-preferred-endpoint-type cluster-replica-validity-factor cluster-require-full-coverage
	cluster-slave-validity-factor crash-log-enabled crash-memcheck-enabled daemonize dbfilename disable-thp dynamic-hz
	enable-debug-command enable-module-command enable-protected-configs hash-max-listpack-entries
	hash-max-listpack-value hash-max-ziplist-entries hash-max-ziplist-value hide-user-data-from-log
	hll-sparse-max-bytes hz ignore-warnings io-threads io-threads-do-reads jemalloc-bg-thread
	latency-monitor-threshold latency-tracking latency-tracking-info-percentiles lazyfree-lazy-eviction
	lazyfree-lazy-expire lazyfree-lazy-server-del lazyfree-lazy-user-del lazyfree-lazy-user-flush lfu-decay-time
	lfu-log-factor list-compress-depth list-max-listpack-size list-max-ziplist-size locale-collate lua-time-limit
	maxmemory-clients maxmemory-eviction-tenacity maxmemory-samples min-replicas-max-lag min-slaves-max-lag
	no-appendfsync-on-rewrite oom-score-adj oom-score-adj-values pidfile proc-title-template rdb-del-sync-files
	rdb-save-incremental-fsync rdbchecksum rdbcompression repl-backlog-size repl-backlog-ttl repl-disable-tcp-nodelay
	repl-diskless-load repl-diskless-sync repl-diskless-sync-delay repl-diskless-sync-max-replicas
	repl-ping-replica-period repl-ping-slave-period repl-timeout replica-announce-ip replica-announce-port
	replica-ignore-maxmemory replica-lazy-flush replica-priority replica-read-only replica-serve-stale-data
	set-max-intset-entries set-max-listpack-entries set-max-listpack-value set-proc-title shutdown-on-sigint
	shutdown-on-sigterm shutdown-timeout slave-lazy-flush slave-priority slave-read-only slave-serve-stale-data
	slowlog-log-slower-than slowlog-max-len stop-writes-on-bgsave-error stream-node-max-bytes stream-node-max-entries
	supervised syslog-enabled syslog-facility syslog-ident tcp-backlog unixsocketperm zset-max-listpack-entries
	zset-max-listpack-value zset-max-ziplist-entries zset-max-ziplist-value`)
