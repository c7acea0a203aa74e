// Shoal is a sharded, replicated cache that speaks Redis Cluster's protocol.
// Run "shoal --help" for its commands.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/shoal-cache/shoal/cmd/shoal/internal/dev"
	"github.com/shoal-cache/shoal/node"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	if err := rootCommand().ExecuteContext(ctx); err != nil {
		fmt.Fprintln(os.Stderr, "shoal:", err)
		os.Exit(1)
	}
}

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "shoal",
		Short: "A sharded, replicated cache that speaks Redis Cluster's protocol",
		Example: `  shoal dev      a throwaway cluster on this machine
  shoal serve    one node, on port 6379`,
		Version:       version(),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.CompletionOptions.HiddenDefaultCmd = true
	root.SetVersionTemplate("shoal {{.Version}}\n")
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w\nSee %s --help", err, cmd.CommandPath())
	})
	root.AddCommand(serveCommand(), devCommand(), statusCommand(), hotKeysCommand(), clusterCommand(), importCommand(), versionCommand())
	root.AddCommand(configCommand(), aclCommand(), eventsCommand())
	root.AddCommand(keysCommand(), sizingCommand())
	root.AddCommand(exportCommand(), backupCommand())
	return root
}

func devCommand() *cobra.Command {
	var options dev.Options
	cmd := withWords(&cobra.Command{
		Use:   "dev [--directive value ...]",
		Short: "Run a throwaway cluster on this machine",
		Long: `Run a throwaway cluster on loopback, one process for each node, masters first.
Kill a node to watch a failover. Ctrl-C stops the cluster and deletes its data.

Every node gets the directives, which "shoal serve --help" lists.`,
		Example: `  shoal dev
  shoal dev --port 8000 --masters 2 --replicas 0
  shoal dev --maxmemory 64mb --notify-keyspace-events KEA`,
	}, func(cmd *cobra.Command, directives []string) error {
		options.Directives = directives
		return dev.Run(cmd.Context(), options, cmd.OutOrStdout())
	})
	cmd.Flags().IntVar(&options.Port, "port", 7000, "port of the first node; the others follow it")
	cmd.Flags().IntVar(&options.HTTPPort, "http-port", 0, "port of the dashboard (default: --port + 1000, or a free one)")
	cmd.Flags().IntVar(&options.ProxyPort, "proxy-port", 0, "proxy port of the first node; the others follow it (default: --port + 500, or free ones)")
	cmd.Flags().IntVar(&options.Masters, "masters", 3, "number of masters")
	cmd.Flags().IntVar(&options.Replicas, "replicas", 1, "replicas for each master")
	return cmd
}

func versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Name this build",
		Args:  cobra.NoArgs,
		Run:   func(cmd *cobra.Command, _ []string) { fmt.Fprintln(cmd.OutOrStdout(), "shoal", version()) },
	}
}

func version() string {
	return fmt.Sprintf("%s (%s, %s/%s)", node.Version(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
}
