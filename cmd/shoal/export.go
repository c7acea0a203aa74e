package main

import (
	"fmt"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/shoal-cache/shoal/cmd/shoal/internal/transfer/backup"
	"github.com/shoal-cache/shoal/cmd/shoal/internal/transfer/console"
	"github.com/shoal-cache/shoal/cmd/shoal/internal/transfer/export"
	"github.com/shoal-cache/shoal/cmd/shoal/internal/transfer/feeds"
	"github.com/shoal-cache/shoal/cmd/shoal/internal/transfer/remote"
)

// openSource connects to the cluster whose data is to leave.
func (t *target) openSource(cmd *cobra.Command) (*remote.Server, error) {
	e, err := t.endpoint()
	if err != nil {
		return nil, err
	}
	debug.SetGCPercent(transferGCPercent)
	return feeds.Open(cmd.Context(), e)
}

func backupCommand() *cobra.Command {
	var source target
	var fast bool
	cmd := &cobra.Command{
		Use:   "backup DIR",
		Short: "Write a cluster's data to a folder, as one RDB file a shard",
		Long: `Write the keys, deadlines and functions of a running cluster to DIR: one RDB file a shard,
which Redis can load, and a manifest. Each slot is from one instant.

A backup in DIR is replaced only once the new one is whole. shoal import DIR restores it.`,
		Example: "  shoal backup /backups/cache --addr 10.0.0.1:7000",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			server, err := source.openSource(cmd)
			if err != nil {
				return err
			}
			defer server.Close()
			return backup.Run(cmd.Context(), server, args[0], fast, console.New(cmd.OutOrStdout(), cmd.ErrOrStderr()))
		},
	}
	source.addFlags(cmd)
	cmd.Flags().BoolVar(&fast, "fast", false, "make no pauses, at the cost of the clients' latency")
	return cmd
}

func exportCommand() *cobra.Command {
	var (
		source  target
		redis   peer
		opts    export.Options
		compare bool
	)
	cmd := &cobra.Command{
		Use:   "export URL",
		Short: "Copy a cluster's data to a Redis or a Redis Cluster",
		Long: `Copy keys, deadlines and functions out of Shoal. URL is redis://[USER:PASSWORD@]HOST[:PORT]
(rediss:// for TLS) of a standalone Redis or any node of a Redis Cluster. The password may
be in $` + urlPasswordVariable + ` instead. Large slots pass through temporary files in $TMPDIR.`,
		Example: `  shoal export redis://old-cache:6379 --addr 10.0.0.1:7000 --follow
  shoal export redis://old-cache:6379 --addr 10.0.0.1:7000 --verify`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			endpoint, err := redis.endpoint(args[0])
			if err != nil {
				return err
			}
			if opts.Source, err = source.openSource(cmd); err != nil {
				return err
			}
			defer opts.Source.Close()
			if opts.Target, err = remote.Open(cmd.Context(), endpoint); err != nil {
				return fmt.Errorf("cannot use the target at %s: %w", endpoint, err)
			}
			defer opts.Target.Close()
			opts.Console = console.New(cmd.OutOrStdout(), cmd.ErrOrStderr())
			if compare {
				return export.Verify(cmd.Context(), opts)
			}
			return export.Run(cmd.Context(), opts)
		},
	}
	source.addFlags(cmd)
	redis.addFlags(cmd, "target")
	flags := cmd.Flags()
	flags.BoolVar(&opts.Follow, "follow", false, "go on sending the keys that change until Ctrl-C")
	flags.BoolVar(&compare, "verify", false, "write nothing: compare source and target, and list what differs")
	flags.BoolVar(&opts.Merge, "merge", false, "allow a target that has other keys; Shoal's replace those of the same name")
	flags.BoolVar(&opts.AllowEviction, "allow-eviction", false, "export even if the target must evict keys for it")
	cmd.MarkFlagsMutuallyExclusive("follow", "verify")
	return cmd
}
