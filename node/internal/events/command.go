package events

import (
	"context"
	"encoding/json"

	"github.com/shoal-cache/shoal/node/internal/command"
	"github.com/shoal-cache/shoal/store"
)

// Family has CLUSTER EVENTS.
func (l *Log) Family() command.Family {
	const flags = store.Loading | store.Stale | store.NoScript | store.Dangerous // it names keys
	return command.Family{Rows: []command.Row{
		command.New("cluster|events", 2, flags, "cluster", "Returns the cluster's event log in JSON, oldest first.", l.list),
	}}
}

func (l *Log) list(c command.Call, _ [][]byte) error {
	c.Block(func(ctx context.Context) error {
		text, err := json.Marshal(Entries(l.Fetch(ctx)))
		c.Out().Bulk(text)
		return err
	})
	return nil
}
