package admin

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/shoal-cache/shoal/node/internal/capacity"
	"github.com/shoal-cache/shoal/node/internal/command"
	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store"
)

func (a commands) capacityCommands() []command.Row {
	keys := show("keys", -2, "Describes in JSON what fills the cluster's memory, as shoal keys does.", a.keys)
	keys.Spec.Flags |= store.Dangerous | store.NoScript // it names keys
	sizing := show("sizing", 2, "Forecasts in JSON the hit ratio with less or more memory, as shoal sizing does.", a.sizing)
	sizing.Spec.Flags |= store.NoScript
	return []command.Row{keys, sizing}
}

// keys answers CLUSTER KEYS [DEPTH n].
func (a commands) keys(c command.Call, args [][]byte) error {
	depth := int64(1)
	if len(args) > 2 {
		if len(args) != 4 || !strings.EqualFold(string(args[2]), "depth") {
			return protocol.ErrSyntax
		}
		var ok bool
		if depth, ok = protocol.ParseInt(args[3]); !ok || depth < 1 || depth > capacity.MaxDepth {
			return protocol.Error(fmt.Sprint("ERR the depth must be from 1 to ", capacity.MaxDepth))
		}
	}
	return jsonAfter(c, func(ctx context.Context) (capacity.Keys, error) { return a.capacity.Keys(ctx, int(depth)), nil })
}

func (a commands) sizing(c command.Call, _ [][]byte) error {
	return jsonAfter(c, func(ctx context.Context) (capacity.Sizing, error) { return a.capacity.Sizing(ctx), nil })
}

// jsonAfter answers with what gather returns, which may take a while.
func jsonAfter[Reply any](c command.Call, gather func(context.Context) (Reply, error)) error {
	c.Block(func(ctx context.Context) error {
		reply, err := gather(ctx)
		if err != nil {
			return err
		}
		text, err := json.Marshal(reply)
		if err == nil {
			c.Out().Bulk(text)
		}
		return err
	})
	return nil
}
