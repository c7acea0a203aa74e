package main

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/shoal-cache/shoal/node"
)

func serveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve [--check] [redis.conf] [--directive value ...]",
		Short: "Run one node",
		Long: `Run one node. Settings have redis-server's names and units; flags override the file.

With no cluster setting the node owns all slots at once. SIGTERM or Ctrl-C stops it,
and a master first hands its shard over to a replica.

--check reads the settings, users, secrets and TLS files, reports every fault, and exits.
It opens no port and writes no file.`,
		Example: `  shoal serve --maxmemory 2gb
  shoal serve /etc/redis/redis.conf --port 6380
  shoal serve --check /etc/redis/redis.conf
  shoal serve --port 7000 --dir n0 --cluster-enabled yes    (then redis-cli --cluster create)
  shoal serve --bind 10.0.0.1 --protected-mode no --join 10.0.0.1,10.0.0.2,10.0.0.3 --cluster-replicas 0`,
		// A directive may take several words, or one that begins with a dash.
		DisableFlagParsing: true,
		RunE: func(cmd *cobra.Command, args []string) error {
			if slices.Contains(args, "--help") || slices.Contains(args, "-h") {
				return cmd.Help()
			}
			isCheck := func(arg string) bool { return arg == "--check" }
			options, err := node.ParseArgs(slices.DeleteFunc(slices.Clone(args), isCheck))
			if err != nil {
				return fmt.Errorf("%w\nSee shoal serve --help", err)
			}
			addSecrets(options.Directives)
			if slices.ContainsFunc(args, isCheck) {
				return check(options, cmd.OutOrStdout())
			}
			return serve(cmd.Context(), options)
		},
	}
	cmd.SetUsageTemplate("Usage:\n  shoal {{.Use}}\n\nExamples:\n{{.Example}}\n\nDirectives:\n" + node.Usage())
	return cmd
}

// addSecrets takes from the environment the secrets that no flag gives, since a
// command line is there for all to see.
func addSecrets(directives map[string]string) {
	for _, name := range []string{"requirepass", "masterauth", "masterauth-previous"} {
		_, given := directives[name]
		if secret := os.Getenv("SHOAL_" + strings.ToUpper(strings.ReplaceAll(name, "-", "_"))); secret != "" && !given && directives[name+"-file"] == "" {
			directives[name] = secret
		}
	}
}

// check prints what has no effect, and returns what would keep the node from starting.
func check(options node.Options, out io.Writer) error {
	withoutTime := func(_ []string, attr slog.Attr) slog.Attr {
		if attr.Key == slog.TimeKey {
			return slog.Attr{}
		}
		return attr
	}
	options.Logger = slog.New(slog.NewTextHandler(out, &slog.HandlerOptions{ReplaceAttr: withoutTime}))
	if err := node.Check(options); err != nil {
		return err
	}
	_, err := fmt.Fprintln(out, "The configuration is valid.")
	return err
}

// serve runs a node until ctx ends or the node stops by itself.
func serve(ctx context.Context, options node.Options) error {
	// Scripts that rotate logs send the first, and a log's reader that goes away causes the second.
	// Either would end a master with no handover.
	signal.Ignore(syscall.SIGHUP, syscall.SIGPIPE)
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
