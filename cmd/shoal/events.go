package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/shoal-cache/shoal/cmd/shoal/internal/operate"
)

func eventsCommand() *cobra.Command {
	var target target
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "events",
		Short: "List what has happened to a cluster",
		Long: `List what has happened to a cluster, oldest first: nodes that went down and came up, failovers and
handovers, slots that were not served, lost data, moves, hot keys and changed settings.
Every node gives the same list, and keeps it across restarts.`,
		Example: "  shoal events --addr 10.0.0.1:7000 | tail",
		Args:    cobra.NoArgs,
		RunE:    target.run(func(ctx context.Context, o *operate.Operator, _ []string) error { return o.Events(ctx, asJSON) }),
	}
	target.addFlags(cmd)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print an array of objects with time, kind, node and detail")
	return cmd
}
