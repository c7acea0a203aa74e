// Package admin holds the commands that show and change the cluster: CLUSTER's
// subcommands, ROLE, WAIT and the replication section of INFO.
package admin

import (
	"context"
	"slices"

	"github.com/shoal-cache/shoal/node/internal/capacity"
	"github.com/shoal-cache/shoal/node/internal/cluster"
	"github.com/shoal-cache/shoal/node/internal/cluster/failover"
	"github.com/shoal-cache/shoal/node/internal/cluster/membership"
	"github.com/shoal-cache/shoal/node/internal/cluster/ownership"
	"github.com/shoal-cache/shoal/node/internal/cluster/placing"
	"github.com/shoal-cache/shoal/node/internal/command"
	"github.com/shoal-cache/shoal/node/internal/migrate"
	"github.com/shoal-cache/shoal/node/internal/migration"
	"github.com/shoal-cache/shoal/node/internal/overview"
	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store"
)

const errStandalone protocol.Error = "ERR This instance has cluster support disabled; start it with --cluster-enabled yes"

type commands struct {
	cluster  *cluster.Observer
	editor   *ownership.Editor
	members  *membership.Manager
	promoter *failover.Driver
	placer   *placing.Driver
	store    *store.Store
	mover    *migration.Mover
	sender   *migrate.Sender
	surveyor *overview.Surveyor
	capacity *capacity.Gatherer
}

// Parts are the parts of the node that the commands use.
type Parts struct {
	Cluster  *cluster.Observer
	Slots    *ownership.Editor
	Members  *membership.Manager
	Failover *failover.Driver
	Placer   *placing.Driver
	Store    *store.Store
	Mover    *migration.Mover
	Sender   *migrate.Sender
	Surveyor *overview.Surveyor
	Capacity *capacity.Gatherer
}

// Family returns the commands.
func Family(p Parts) command.Family {
	a := commands{p.Cluster, p.Slots, p.Members, p.Failover, p.Placer, p.Store, p.Mover, p.Sender, p.Surveyor, p.Capacity}
	return command.Family{
		Rows: slices.Concat(a.topologyCommands(), a.slotCommands(), a.memberCommands(), a.moveCommands(), a.replicationCommands(), a.capacityCommands()),
		Info: []command.Section{
			{Title: "Persistence", Write: a.infoPersistence}, {Title: "Stats", Write: a.infoSyncs},
			{Title: "Replication", Write: a.infoReplication}, {Title: "Cluster", Write: a.infoCluster},
		},
	}
}

func (a commands) infoCluster(i *command.Info) {
	now := a.cluster.State()
	served, _, _ := coverage(now)
	i.Int("cluster_slots_ok", int64(served))
	i.Int("cluster_known_nodes", int64(len(now.Topology.Nodes())))
}

// show declares a CLUSTER subcommand that changes nothing.
func show(name string, arity int, summary string, run command.Handler) command.Row {
	return command.Row{
		Spec: store.Command{Name: "cluster|" + name, Arity: arity, Flags: store.Loading | store.Stale, Group: "cluster", Summary: summary},
		Run:  run,
	}
}

// change declares a CLUSTER subcommand for operators.
func (a commands) change(name string, arity int, summary string, run command.Handler) command.Row {
	cmd := show(name, arity, summary, func(c command.Call, args [][]byte) error {
		if a.cluster.Standalone() {
			return errStandalone
		}
		return run(c, args)
	})
	cmd.Spec.Flags = store.Admin | store.Stale | store.NoScript
	return cmd
}

// okAfter answers OK once do has succeeded, which may take a while. do runs to its
// end even if the client leaves, since a script may send a command and hang up.
func okAfter(c command.Call, do func(ctx context.Context) error) error {
	c.Block(func(ctx context.Context) error {
		err := do(context.WithoutCancel(ctx))
		if err == nil {
			c.Out().OK()
		}
		return err
	})
	return nil
}

// fields writes the pairs of a map reply.
type fields struct{ out *protocol.Writer }

func (f fields) text(name, value string) {
	f.out.BulkString(name)
	f.out.BulkString(value)
}

func (f fields) number(name string, value int64) {
	f.out.BulkString(name)
	f.out.Int(value)
}
