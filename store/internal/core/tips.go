package core

// Tips tell a cluster client where to send a command that has no one slot, and how to merge the replies.
var (
	SumOfShards = []string{"request_policy:all_shards", "response_policy:agg_sum"}
	AllOfShards = []string{"request_policy:all_shards", "response_policy:agg_logical_and"}
	JoinShards  = []string{"request_policy:all_shards", "nondeterministic_output_order"}
	EveryShard  = []string{"request_policy:all_shards", "response_policy:all_succeeded"}
	AnyShard    = []string{"request_policy:all_shards", "response_policy:one_succeeded"}
	EveryNode   = []string{"request_policy:all_nodes", "response_policy:all_succeeded"}
	SumOfSplit  = []string{"request_policy:multi_shard", "response_policy:agg_sum"}
	SplitByKey  = []string{"request_policy:multi_shard"}
	EverySplit  = []string{"request_policy:multi_shard", "response_policy:all_succeeded"}
)
