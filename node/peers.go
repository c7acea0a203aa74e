package node

import (
	"context"

	"github.com/shoal-cache/shoal/node/internal/cluster/bus"
	"github.com/shoal-cache/shoal/node/internal/hotkeys"
)

const serviceHotKeys = "hotkeys"

// hotKeyPeers lets a survey of hot keys reach the other nodes.
type hotKeyPeers struct{ *bus.Bus }

func (p hotKeyPeers) Gather(ctx context.Context) (answers []hotkeys.Answer) {
	for _, a := range bus.AskAll[[]byte](ctx, p.Bus, serviceHotKeys, nil) {
		answers = append(answers, hotkeys.Answer{Shard: a.Shard, Reply: a.Reply})
	}
	return answers
}
