package main

import (
	"github.com/spf13/cobra"

	"github.com/shoal-cache/shoal/client"
)

// target is the cluster that an operator's command works on.
type target struct{ addr string }

func (t *target) addFlags(cmd *cobra.Command) {
	cmd.PersistentFlags().StringVar(&t.addr, "addr", "127.0.0.1:7000", "host:port of any node of the cluster")
}

func (t *target) connect() (*client.Client, error) {
	return client.New(client.Options{Addrs: []string{t.addr}, Name: "shoal-cli", DisableLocalCopies: true})
}
