package admin

import (
	"context"
	"fmt"
	"math"
	"net/netip"
	"strings"

	"github.com/shoal-cache/shoal/node/internal/cluster/failover"
	"github.com/shoal-cache/shoal/node/internal/command"
	"github.com/shoal-cache/shoal/node/internal/config"
	"github.com/shoal-cache/shoal/protocol"
)

func (a commands) memberCommands() []command.Row {
	return []command.Row{
		a.change("meet", -4, "Joins this node's cluster with that of another node.", a.meet),
		a.change("replicate", 3, "Makes this node a replica of a master.", func(c command.Call, args [][]byte) error {
			return okAfter(c, func(ctx context.Context) error { return a.members.Replicate(ctx, string(args[2])) })
		}),
		a.change("forget", 3, "Removes a node from the cluster.", func(c command.Call, args [][]byte) error {
			return okAfter(c, func(context.Context) error { return a.members.Forget(string(args[2])) })
		}),
		a.change("failover", -2, "Makes this replica the master.", a.failover),
		a.change("drain", 3, "Has masters and votes leave the host with an IP address.", func(c command.Call, args [][]byte) error {
			return okAfter(c, func(ctx context.Context) error { return a.placer.Drain(ctx, string(args[2])) })
		}),
		a.change("undrain", 3, "Lets masters and votes return to the host with an IP address.", func(c command.Call, args [][]byte) error {
			return okAfter(c, func(ctx context.Context) error { return a.placer.Undrain(ctx, string(args[2])) })
		}),
		a.change("reset", -2, "Makes this node blank again.", a.reset),
		a.change("saveconfig", 2, "Writes what this node knows of the cluster to its directory.", func(c command.Call, _ [][]byte) error {
			return okAfter(c, func(context.Context) error { return a.members.Save() })
		}),
	}
}

func (a commands) meet(c command.Call, args [][]byte) error {
	if len(args) > 5 {
		return protocol.WrongArity("cluster|meet")
	}
	port, ok := protocol.ParseInt(args[3])
	if !ok {
		return protocol.Error(fmt.Sprintf("ERR Invalid base port specified: %.64s", args[3]))
	}
	bus := port + config.BusPortOffset
	if len(args) == 5 {
		if bus, ok = protocol.ParseInt(args[4]); !ok {
			return protocol.Error(fmt.Sprintf("ERR Invalid bus port specified: %.64s", args[4]))
		}
	}
	invalid := protocol.Error(fmt.Sprintf("ERR Invalid node address specified: %.64s:%.64s", args[2], args[3]))
	if min(port, bus) <= 0 || max(port, bus) > math.MaxUint16 {
		return invalid
	}
	return okAfter(c, func(ctx context.Context) error {
		ip, err := config.Resolve(ctx, string(args[2])) // tools pass on the names that CLUSTER NODES gives
		if err != nil {
			return invalid
		}
		a.members.Meet(netip.AddrPortFrom(ip, uint16(bus)))
		return nil
	})
}

// option returns a subcommand's only, optional argument in lower case.
func option(args [][]byte) (string, error) {
	switch len(args) {
	case 2:
		return "", nil
	case 3:
		return strings.ToLower(string(args[2])), nil
	}
	return "", protocol.ErrSyntax
}

func (a commands) failover(c command.Call, args [][]byte) error {
	word, err := option(args)
	urgency, ok := map[string]failover.Urgency{"": failover.Planned, "force": failover.Force, "takeover": failover.Takeover}[word]
	if err != nil || !ok {
		return protocol.ErrSyntax
	}
	return okAfter(c, func(ctx context.Context) error { return a.promoter.Promote(ctx, urgency) })
}

func (a commands) reset(c command.Call, args [][]byte) error {
	switch word, err := option(args); {
	case word == "hard":
		return protocol.Error("ERR a running node keeps its id: use CLUSTER RESET SOFT, or stop the node and empty its directory")
	case err != nil || word != "" && word != "soft":
		return protocol.ErrSyntax
	}
	return okAfter(c, a.members.Reset)
}
