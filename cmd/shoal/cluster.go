package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/shoal-cache/shoal/cmd/shoal/internal/operate"
)

func clusterCommand() *cobra.Command {
	group := &cobra.Command{
		Use:   "cluster",
		Short: "Grow, shrink, drain and repair a live cluster",
		Long: `Grow, shrink, rebalance, drain and repair a live cluster, through any one of its nodes.

Each command shows its plan and then its progress. The servers carry the move, so
it finishes even if the command is killed. Name a node by its host:port or its id.`,
		// Without these, cobra answers a mistyped command with the help and status 0.
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	var target target
	target.addFlags(group)
	dryRun := group.PersistentFlags().Bool("dry-run", false, "show the plan and stop")
	add := func(cmd *cobra.Command, run func(context.Context, *operate.Operator, []string) error) *cobra.Command {
		cmd.RunE = target.run(func(ctx context.Context, o *operate.Operator, args []string) error {
			o.DryRun = *dryRun
			return run(ctx, o, args)
		})
		group.AddCommand(cmd)
		return cmd
	}

	var replicaOf, by, to string
	add(&cobra.Command{
		Use:   "add HOST:PORT...",
		Short: "Add a shard, or replicas",
		Long: `Add blank nodes as a new shard, and move its share of the slots to it. The first
is its master and the others its replicas. With --replica-of, all join that master.`,
		Example: `  shoal cluster add 10.0.0.7:7000 10.0.0.8:7000 --addr 10.0.0.1:7000
  shoal cluster add 10.0.0.9:7000 --replica-of 10.0.0.7:7000 --addr 10.0.0.1:7000`,
		Args: cobra.MinimumNArgs(1),
	}, func(ctx context.Context, o *operate.Operator, args []string) error {
		return o.Add(ctx, args, replicaOf)
	}).Flags().StringVar(&replicaOf, "replica-of", "", "the master that the nodes join")

	add(&cobra.Command{
		Use:   "remove NODE...",
		Short: "Move the slots of nodes away, and take the nodes out",
		Long: `Take nodes out of the cluster, and leave them running and blank. A master's slots
move to the other masters first, as do those of its replicas that are not named.`,
		Example: "  shoal cluster remove 10.0.0.7:7000 10.0.0.8:7000 --addr 10.0.0.1:7000",
		Args:    cobra.MinimumNArgs(1),
	}, func(ctx context.Context, o *operate.Operator, args []string) error { return o.Remove(ctx, args) })

	add(&cobra.Command{
		Use:     "rebalance",
		Short:   "Even out the masters, moving as little as possible",
		Example: "  shoal cluster rebalance --by memory --dry-run",
		Args:    cobra.NoArgs,
	}, func(ctx context.Context, o *operate.Operator, _ []string) error {
		return o.Rebalance(ctx, by)
	}).Flags().StringVar(&by, "by", "slots", "what to even out: slots, memory or load")

	move := add(&cobra.Command{
		Use:     "move SLOTS... --to NODE",
		Short:   "Move slots to a master",
		Example: "  shoal cluster move 0-99 4000 --to 10.0.0.2:7000",
		Args:    cobra.MinimumNArgs(1),
	}, func(ctx context.Context, o *operate.Operator, args []string) error {
		ranges, err := operate.ParseSlots(args)
		if err != nil {
			return err
		}
		return o.Move(ctx, ranges, to)
	})
	move.Flags().StringVar(&to, "to", "", "the master that gets the slots")
	cobra.CheckErr(move.MarkFlagRequired("to"))

	add(&cobra.Command{
		Use:   "drain HOST",
		Short: "Empty a host of masters and votes, for maintenance",
		Long: `Have the masters on a host hand over, and its witnesses and votes go elsewhere. Its nodes
stay replicas, and may be stopped once this returns. It lasts until "undrain", through restarts.`,
		Example: "  shoal cluster drain 10.0.0.3 --addr 10.0.0.1:7000",
		Args:    cobra.ExactArgs(1),
	}, func(ctx context.Context, o *operate.Operator, args []string) error { return o.Drain(ctx, args[0]) })

	add(&cobra.Command{
		Use:     "undrain HOST",
		Short:   "Let masters and votes return to a drained host",
		Example: "  shoal cluster undrain 10.0.0.3 --addr 10.0.0.1:7000",
		Args:    cobra.ExactArgs(1),
	}, func(ctx context.Context, o *operate.Operator, args []string) error { return o.Undrain(ctx, args[0]) })

	var yes bool
	add(&cobra.Command{
		Use:   "repair",
		Short: "Explain what is broken, and propose a cure",
		Long: `Explain what is broken, and propose a cure with what it would lose. Nothing changes
without --yes. With it, the command fails unless all slots are served afterwards.`,
		Example: "  shoal cluster repair\n  shoal cluster repair --yes",
		Args:    cobra.NoArgs,
	}, func(ctx context.Context, o *operate.Operator, _ []string) error {
		return o.Repair(ctx, yes && !o.DryRun)
	}).Flags().BoolVar(&yes, "yes", false, "carry the cure out, and give up what it loses")
	return group
}
