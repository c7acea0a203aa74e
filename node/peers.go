package node

import (
	"context"

	"github.com/shoal-cache/shoal/node/internal/cluster"
	"github.com/shoal-cache/shoal/node/internal/hotkeys"
)

const serviceHotKeys = "hotkeys"

// hotKeyPeers lets a survey of hot keys reach the other nodes.
type hotKeyPeers struct{ *cluster.Cluster }

func (p hotKeyPeers) Shard() string { return p.ShardID() }

func (p hotKeyPeers) Gather(ctx context.Context) (answers []hotkeys.Answer) {
	for _, a := range p.Ask(ctx, serviceHotKeys, nil) {
		answers = append(answers, hotkeys.Answer{Shard: a.Shard, Reply: a.Reply})
	}
	return answers
}
