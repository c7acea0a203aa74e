package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/shoal-cache/shoal/cmd/shoal/internal/operate"
)

func keysCommand() *cobra.Command {
	var target target
	var asJSON bool
	var depth int
	cmd := &cobra.Command{
		Use:   "keys",
		Short: "Show what fills a cluster's memory",
		Long: `Show the memory of each key prefix, the biggest keys, and how much has no TTL, in all
databases of a cluster. Each master reads a sample of its keys, so the figures are
estimates. Exits with 1 if a master is left out.`,
		Example: "  shoal keys --depth 2 --addr 10.0.0.1:7000",
		Args:    cobra.NoArgs,
		RunE:    target.run(func(ctx context.Context, o *operate.Operator, _ []string) error { return o.Keys(ctx, depth, asJSON) }),
	}
	target.addFlags(cmd)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	cmd.Flags().IntVar(&depth, "depth", 1, "how many colons a prefix goes up to, from 1 to 8")
	return cmd
}

func sizingCommand() *cobra.Command {
	var target target
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "sizing",
		Short: "Forecast the hit ratio with less or more memory",
		Long: `Forecast the hit ratio at 0.5, 1, 2 and 4 times each master's maxmemory. The masters
simulate those sizes all the time, on a sample of the keys. Exits with 1 if a master
is left out.`,
		Example: "  shoal sizing --addr 10.0.0.1:7000",
		Args:    cobra.NoArgs,
		RunE:    target.run(func(ctx context.Context, o *operate.Operator, _ []string) error { return o.Sizing(ctx, asJSON) }),
	}
	target.addFlags(cmd)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}
