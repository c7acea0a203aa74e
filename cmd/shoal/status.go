package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/shoal-cache/shoal/cmd/shoal/internal/operate"
)

func statusCommand() *cobra.Command {
	var target target
	var asJSON, strict bool
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show a cluster's shards, hot keys and warnings",
		Long: `Show each shard with its master, replicas, witness and lag, the hot keys, and recent
failovers and moves. Warns of a shard that could not survive a failure, and exits
with 1 if any slot is not served. With --strict it does so on any warning.`,
		Example: "  shoal status --addr 10.0.0.1:7000",
		Args:    cobra.NoArgs,
		RunE:    target.run(func(ctx context.Context, o *operate.Operator, _ []string) error { return o.Status(ctx, asJSON, strict) }),
	}
	target.addFlags(cmd)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	cmd.Flags().BoolVar(&strict, "strict", false, "exit with 1 on any warning too")
	return cmd
}

func hotKeysCommand() *cobra.Command {
	var target target
	var asJSON, watch bool
	cmd := &cobra.Command{
		Use:     "hotkeys",
		Short:   "List a cluster's hot keys",
		Example: "  shoal hotkeys --watch --addr 10.0.0.1:7000",
		Args:    cobra.NoArgs,
		RunE:    target.run(func(ctx context.Context, o *operate.Operator, _ []string) error { return o.HotKeys(ctx, asJSON, watch) }),
	}
	target.addFlags(cmd)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON, a line for each look")
	cmd.Flags().BoolVar(&watch, "watch", false, "look again every second")
	return cmd
}
