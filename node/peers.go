package node

import (
	"context"
	"time"

	"github.com/shoal-cache/shoal/node/internal/cluster/bus"
	"github.com/shoal-cache/shoal/node/internal/hotkeys"
)

const (
	serviceHotKeys    = "hotkeys"
	serviceHotSummary = "hotkeys-summary"
	serviceHotList    = "hotkeys-list"

	// hotKeyDialWait is how long a silent node holds up a survey, until gossip finds that it has failed.
	hotKeyDialWait = 300 * time.Millisecond
)

// hotKeyPeers lets a survey of hot keys reach the other nodes.
type hotKeyPeers struct{ *bus.Bus }

func (p hotKeyPeers) HasFeature(node string) bool { return p.Understands(node, hotkeys.Feature) }

func (p hotKeyPeers) Answer(ctx context.Context, node string) ([]byte, error) {
	return bus.AskUnlessSilent[[]byte](ctx, p.Bus, hotKeyDialWait, node, serviceHotKeys, nil)
}

func (p hotKeyPeers) Summarize(ctx context.Context, node string, errand hotkeys.Errand) (hotkeys.Summary, error) {
	return bus.AskUnlessSilent[hotkeys.Summary](ctx, p.Bus, hotKeyDialWait, node, serviceHotSummary, errand)
}

func (p hotKeyPeers) List(ctx context.Context, node string) (hotkeys.List, error) {
	return bus.AskUnlessSilent[hotkeys.List](ctx, p.Bus, hotKeyDialWait, node, serviceHotList, nil)
}

func answerForHotKeys(b *bus.Bus, w *hotkeys.Watcher) {
	bus.Answer(b, serviceHotKeys, func([]byte) []byte { return w.Answer() })
	bus.Answer(b, serviceHotSummary, w.Summarize)
	bus.Answer(b, serviceHotList, func(struct{}) hotkeys.List { return w.List() })
}
