package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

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
func (c *Cluster) release(master string) error {
	c.beginChange()
	defer c.endChange()
	if !c.gossip.Topology().Self().Spare {
		return errors.New("an operator has made it a replica")
	}
	if err := c.askForRelease(master); err != nil {
		return fmt.Errorf("asking the master: %w", err)
	}
	if c.Picture().Status.Master != master {
		return errors.New("the shard's master has changed")
	}
	if err := c.host.AskToLeave(c.ctx, master); err != nil {
		return fmt.Errorf("giving up its vote: %w", err)
	}
	c.opts.Logger.Info("leaving a shard that has enough replicas, to be a spare again", "shard", c.ShardID())
	defer c.announce()
	return c.createShard()
}

func (c *Cluster) askForRelease(master string) error {
	ctx, cancel := context.WithTimeout(c.ctx, c.HoldLimit())
	defer cancel()
	conn, err := c.Dial(ctx, master, serviceRelease)
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	if err := json.NewEncoder(conn).Encode(releaseRequest{Node: c.self, Replicas: c.opts.Replicas}); err != nil {
		return err
	}
	var answer releaseAnswer
	if err := json.NewDecoder(io.LimitReader(conn, maxMessage)).Decode(&answer); err != nil {
		return err
	}
	if !answer.Granted {
		return errors.New("it still needs this replica")
	}
	return nil
}

// releaser answers the spares of the shard that this node leads.
type releaser struct {
	cluster *Cluster

	mu   sync.Mutex
	next time.Time // when another spare may go; the last one has left by then
}

func (r *releaser) serve(conn net.Conn) {
	defer conn.Close()
	conn.SetDeadline(time.Now().Add(answerTimeout))
	var request releaseRequest
	if json.NewDecoder(io.LimitReader(conn, maxMessage)).Decode(&request) != nil {
		return
	}
	c := r.cluster
	surplus := formation.Surplus(request.Node, c.Picture().inSync(c.host.Status()), request.Replicas)
	_ = json.NewEncoder(conn).Encode(releaseAnswer{Granted: surplus && r.takeTurn()}) // the spare asks again
}

func (r *releaser) takeTurn() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if time.Now().Before(r.next) {
		return false
	}
	r.next = time.Now().Add(4 * r.cluster.HoldLimit())
	return true
}

// inSync returns this master and its replicas that are healthy, vote and are in sync.
// It returns nothing on any other node.
func (p *Picture) inSync(status replication.Status) (members []formation.Node) {
	if status.Role != replication.Master || p.Topology.Self().Leaving {
		return nil
	}
	members = append(members, p.formationNode(p.Topology.Self()))
	for _, f := range status.Followers {
		if f.Witness || !f.Voter || !f.InSync || f.Down {
			continue
		}
		record, _ := p.Topology.Node(f.Node)
		if n := p.formationNode(record); n.Shard == status.Shard && n.Healthy() {
			members = append(members, n)
		}
	}
	return members
}
