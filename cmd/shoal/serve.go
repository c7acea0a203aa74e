package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/shoal-cache/shoal/node"
)

func serveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve [redis.conf] [--directive value ...]",
		Short: "Run one node",
		Long: `Run one node. Settings have redis-server's names and units; flags override the file.

With no cluster setting the node owns all slots at once. SIGTERM or Ctrl-C stops it,
and a master first hands its shard over to a replica.`,
		Example: `  shoal serve --maxmemory 2gb
  shoal serve /etc/redis/redis.conf --port 6380
  shoal serve --port 7000 --dir n0 --cluster-enabled yes    (then redis-cli --cluster create)
  shoal serve --bind 10.0.0.1 --protected-mode no --join 10.0.0.1,10.0.0.2,10.0.0.3 --cluster-replicas 0`,
		// A directive may take several words, or one that begins with a dash.
		DisableFlagParsing: true,
		RunE: func(cmd *cobra.Command, args []string) error {
			if slices.Contains(args, "--help") || slices.Contains(args, "-h") {
				return cmd.Help()
			}
			options, err := node.ParseArgs(args)
			if err != nil {
				return fmt.Errorf("%w\nSee shoal serve --help", err)
			}
			addSecrets(options.Directives)
			return serve(cmd.Context(), options)
		},
	}
	cmd.SetUsageTemplate("Usage:\n  shoal {{.Use}}\n\nExamples:\n{{.Example}}\n\nDirectives:\n" + node.Usage())
	return cmd
}

// addSecrets takes from the environment the secrets that no flag gives, since a
// command line is there for all to see.
func addSecrets(directives map[string]string) {
	for _, name := range []string{"requirepass", "masterauth"} {
		_, given := directives[name]
		if secret := os.Getenv("SHOAL_" + strings.ToUpper(name)); secret != "" && !given && directives[name+"-file"] == "" {
			directives[name] = secret
		}
	}
}

// serve runs a node until ctx ends or the node stops by itself.
func serve(ctx context.Context, options node.Options) error {
	options.OwnsProcess = true
	n, err := node.Start(options)
	if err != nil {
		return err
	}
	select {
	case <-ctx.Done():
	case <-n.Done():
	}
	return n.Close()
}
