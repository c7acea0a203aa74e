package differential

// Each rule names one channel at a time, so that a command has one reply.
func init() {
	register(suite{
		name:         "pubsub",
		needsCluster: true,
		words:        words{"channel": oneOf("news", "n", "", "a\x00b"), "glob": oneOf("n*", "?", "[a-m]*", "x")},
		rules: append(
			intact(usual,
				"SUBSCRIBE <channel> ; (PING|PING x|GET <key>|PUBSUB NUMSUB <channel>|PUBSUB CHANNELS [<glob>]) ; UNSUBSCRIBE",
				"SUBSCRIBE <channel> ; PSUBSCRIBE <glob> ; UNSUBSCRIBE [<^channel>] ; PUNSUBSCRIBE [<^glob>]",
				"SSUBSCRIBE <key> ; (PUBSUB SHARDCHANNELS|PUBSUB SHARDNUMSUB <key>|UNSUBSCRIBE) ; SUNSUBSCRIBE",
				"SSUBSCRIBE <key> <far>",
				// A message that waits behind keyspace events could reach a later subscription to its channel.
				"(PUBLISH|SPUBLISH) unheard [<channel>]",
			),
			// Subscribers to keyspace events may be listening, to one pattern.
			rules(usual, "PUBSUB NUMPAT", "PUBSUB NUMSUB [{<channel>}]")...,
		),
		compare: map[string]comparer{"pubsub|channels": unordered(1)},
	})
}
