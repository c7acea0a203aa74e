package forming

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/shoal-cache/shoal/gossip"
	"github.com/shoal-cache/shoal/node/internal/cluster/bus"
	"github.com/shoal-cache/shoal/node/internal/formation"
)

// This file lets a spare found a further shard, with the consent of most nodes. Package formation says why that is enough.

const serviceFound = "found"

type foundRequest struct {
	Node string `json:"node"`
}

type foundAnswer struct {
	Consents  bool   `json:"consents"`
	Objection string `json:"objection,omitempty"`
}

// found makes this spare the master of a growing shard.
func (d *Driver) found() error {
	d.node.Gossip.Update(func(self *gossip.Node) { self.Founding = true }, nil)
	// By then the shard's record says that it grows, and that travels with the node's.
	defer d.node.Gossip.Update(func(self *gossip.Node) { self.Founding = false }, nil)
	d.node.Refresh(d.node.HoldLimit())

	ctx, cancel := context.WithTimeout(d.node.Ctx, d.node.HoldLimit())
	defer cancel()
	var consenting []string
	var objection string
	for _, answer := range bus.AskAll[foundAnswer](ctx, d.bus, serviceFound, foundRequest{Node: d.node.ID()}) {
		if answer.Reply.Consents {
			consenting = append(consenting, answer.Node)
		}
		objection = cmp.Or(objection, answer.Reply.Objection)
	}
	if !d.latest().IsMajority(consenting) {
		return errors.New(cmp.Or(objection, "most nodes do not answer"))
	}
	if err := d.slots.BeginGrowing(checkBlank); err != nil {
		return err
	}
	d.node.Logger.Info("founded a shard, as cluster-masters asks for more")
	return nil
}

func (d *Driver) answerFound(request foundRequest) foundAnswer {
	known := d.latest()
	if err := known.ObjectionTo(request.Node); err != nil {
		return foundAnswer{Objection: err.Error()}
	}
	// Only the founder's record keeps this node from consenting to a second one.
	hasRecord := slices.ContainsFunc(known.Nodes, func(n formation.Node) bool { return n.ID == request.Node && n.Founding })
	return foundAnswer{Consents: hasRecord}
}

// latest describes the cluster with all that gossip has heard.
func (d *Driver) latest() formation.State {
	d.node.Announce()
	return Describe(d.node.State(), d.shape)
}
