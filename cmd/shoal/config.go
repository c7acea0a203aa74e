package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/shoal-cache/shoal/cmd/shoal/internal/operate"
)

const howChangesSpread = `A change needs a majority of the nodes, and lasts through restarts. Nodes that cannot be
reached are named, and get it when they are back. So do nodes that join later.`

// wideGroup is a group of commands that concern all nodes.
type wideGroup struct {
	*cobra.Command
	target target
}

func newWideGroup(cmd *cobra.Command) *wideGroup {
	g := &wideGroup{Command: cmd}
	// Without these, cobra answers a mistyped command with the help and status 0.
	g.Args, g.RunE = cobra.NoArgs, func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
	g.target.addFlags(cmd)
	return g
}

func (g *wideGroup) add(cmd *cobra.Command, leastWords int, run func(*operate.Operator, context.Context, []string) error) {
	g.AddCommand(withWords(cmd, func(cmd *cobra.Command, words []string) error {
		if err := checkWords(cmd, words, leastWords); err != nil {
			return err
		}
		return g.target.run(func(ctx context.Context, o *operate.Operator, words []string) error { return run(o, ctx, words) })(cmd, words)
	}))
}

func configCommand() *cobra.Command {
	g := newWideGroup(&cobra.Command{
		Use:   "config",
		Short: "Change the settings of a whole cluster",
		Long:  "Change the settings of a whole cluster. They outrank each node's file and flags.\n\n" + howChangesSpread,
	})
	g.add(&cobra.Command{
		Use:     "set NAME VALUE [NAME VALUE]...",
		Short:   "Set directives on all nodes",
		Example: "  shoal config set maxmemory 4gb maxmemory-policy allkeys-lru --addr 10.0.0.1:7000",
	}, 2, (*operate.Operator).SetConfig)
	g.add(&cobra.Command{
		Use:     "get [PATTERN]...",
		Short:   "Show what is set for the cluster, or the directives that match",
		Example: "  shoal config get\n  shoal config get 'maxmemory*'",
	}, 0, (*operate.Operator).GetConfig)
	g.add(&cobra.Command{
		Use:     "unset NAME...",
		Short:   "Give each node its own value back",
		Example: "  shoal config unset maxmemory",
	}, 1, (*operate.Operator).UnsetConfig)
	return g.Command
}

func aclCommand() *cobra.Command {
	g := newWideGroup(&cobra.Command{
		Use:   "acl",
		Short: "Change the users of a whole cluster",
		Long:  "Change the users of a whole cluster. They outrank those in each node's files.\n\n" + howChangesSpread,
	})
	g.add(&cobra.Command{
		Use:   "setuser NAME [RULE]...",
		Short: "Make or change a user on all nodes",
		Long: `Make or change a user on all nodes, with the rules of ACL SETUSER. Only the hash of a password
is kept. Other users of this machine can see a command line, so prefer '#SHA256' to '>PASSWORD'.`,
		Example: "  shoal acl setuser app on '>s3cret' '~app:*' +@all -@dangerous",
	}, 1, (*operate.Operator).SetUser)
	g.add(&cobra.Command{
		Use:     "deluser NAME...",
		Short:   "Remove users from all nodes, and disconnect their clients",
		Example: "  shoal acl deluser app",
	}, 1, (*operate.Operator).DeleteUsers)
	g.add(&cobra.Command{
		Use:   "list",
		Short: "Show the users and their rules",
	}, 0, (*operate.Operator).ListUsers)
	return g.Command
}
