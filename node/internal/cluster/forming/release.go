package forming

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/shoal-cache/shoal/node/internal/cluster/bus"
	"github.com/shoal-cache/shoal/node/internal/cluster/state"
	"github.com/shoal-cache/shoal/node/internal/formation"
	"github.com/shoal-cache/shoal/replication"
)

// This file lets a spare leave a shard that no longer needs it, with its master's consent.
// A master of an older build does not answer, so under it the spare stays.

const serviceRelease = "release"

type releaseRequest struct {
	Node     string `json:"node"`
	Replicas int    `json:"replicas"` // the spare's cluster-replicas, by which it would join again
}

type releaseAnswer struct {
	Granted bool `json:"granted"`
}

// release makes this spare blank again, if its master agrees. It goes on knowing the cluster.
func (d *Driver) release(master string) error {
	d.node.BeginChange()
	defer d.node.EndChange()
	if !d.node.Gossip.Topology().Self().Spare {
		return errors.New("an operator has made it a replica")
	}
	if err := d.askForRelease(master); err != nil {
		return fmt.Errorf("asking the master: %w", err)
	}
	if d.node.State().Status.Master != master {
		return errors.New("the shard's master has changed")
	}
	if err := d.node.Host.AskToLeave(d.node.Ctx, master); err != nil {
		return fmt.Errorf("giving up its vote: %w", err)
	}
	d.node.Logger.Info("leaving a shard that has enough replicas, to be a spare again", "shard", d.node.State().Status.Shard)
	defer d.node.Announce()
	return d.members.CreateShard()
}

func (d *Driver) askForRelease(master string) error {
	ctx, cancel := context.WithTimeout(d.node.Ctx, d.node.HoldLimit())
	defer cancel()
	answer, err := bus.Ask[releaseAnswer](ctx, d.bus, master, serviceRelease, releaseRequest{Node: d.node.ID(), Replicas: d.shape.Replicas})
	if err == nil && !answer.Granted {
		return errors.New("it still needs this replica")
	}
	return err
}

// answerRelease lets the surplus spares of the shard that this node leads go, one at a time.
func (d *Driver) answerRelease(request releaseRequest) releaseAnswer {
	surplus := formation.Surplus(request.Node, inSync(d.node.State(), d.node.Host.Status()), request.Replicas)
	d.mu.Lock()
	defer d.mu.Unlock()
	if !surplus || time.Now().Before(d.nextRelease) {
		return releaseAnswer{}
	}
	d.nextRelease = time.Now().Add(4 * d.node.HoldLimit())
	return releaseAnswer{Granted: true}
}

// inSync returns this master and its replicas that are healthy, vote and are in sync.
// It returns nothing on any other node.
func inSync(s *state.State, status replication.Status) (members []formation.Node) {
	if status.Role != replication.Master || s.Topology.Self().Leaving {
		return nil
	}
	members = append(members, formationNode(s, s.Topology.Self()))
	for _, f := range status.Followers {
		if f.Witness || !f.Voter || !f.InSync || f.Down {
			continue
		}
		record, _ := s.Topology.Node(f.Node)
		if n := formationNode(s, record); n.Shard == status.Shard && n.Healthy() {
			members = append(members, n)
		}
	}
	return members
}
