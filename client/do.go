package client

import (
	"context"
	"fmt"

	"github.com/shoal-cache/shoal/client/internal/resp"
	"github.com/shoal-cache/shoal/client/internal/route"
	"github.com/shoal-cache/shoal/slots"
)

// command is what the client knows of a caller's own command.
type command struct {
	spec  *spec
	keys  []string
	reach reach
}

// describe asks the node at addr about a command that it does not know yet, or any master if addr is empty.
func (c *Client) describe(ctx context.Context, addr string, args []string) (cmd command, err error) {
	if cmd.spec, err = c.specOf(ctx, addr, args); err != nil {
		return cmd, err
	}
	if cmd.keys, err = c.keysOf(ctx, cmd.spec, args); err != nil {
		return cmd, err
	}
	cmd.reach = c.reachOf(ctx, cmd, args)
	return cmd, nil
}

func (c *Client) prepare(ctx context.Context, addr string, args []string) (cmd command, req route.Request, err error) {
	if cmd, err = c.describe(ctx, addr, args); err != nil {
		return cmd, req, err
	}
	return cmd, c.requestFor(cmd, args), nil
}

func (c *Client) requestFor(cmd command, args []string) (req route.Request) {
	if cmd.spec.runsScript {
		req = route.Script(args)
	} else {
		req.Wire = resp.Command(args...)
	}
	req.Slot, req.Write = route.AnySlot, !cmd.spec.readOnly
	if len(cmd.keys) > 0 {
		req.Slot = slots.Of(cmd.keys[0])
		req.Replica = !req.Write && !cmd.spec.blocking && c.replicaMayAnswer(req.Slot)
	}
	return req
}

// finish keeps the client's own reads true to a command that has run.
func (c *Client) finish(ctx context.Context, cmd command, req *route.Request) Reply {
	if req.Write {
		req.Err = c.ran(ctx, req.Err, cmd)
	}
	return replyTo(req)
}

// Do runs any command on the node that owns its keys, or on some master if it
// has none. The error is that of [Reply.Err]. Do never uses a local copy.
//
// A blocking command such as BLPOP gets a connection of its own, and waits for
// as long as it says. Commands that change the state of a connection, such as
// MULTI and SUBSCRIBE, are refused: see [Client.Multi] and [Client.Subscribe].
func (c *Client) Do(ctx context.Context, args ...string) (reply Reply, err error) {
	var cmd command
	defer c.reportCommand("Do", &cmd, c.begin(ctx, ""), &err)
	cmd, req, err := c.prepare(ctx, "", args)
	if err != nil {
		return Reply{err: err}, err
	}
	if cmd.spec.blocking {
		release := c.router.DoBlocking(ctx, &req)
		release()
	} else {
		c.router.Do(ctx, &req)
	}
	reply = c.finish(ctx, cmd, &req)
	return reply, reply.Err()
}

// DoOnNode runs a command without keys, such as INFO or CLUSTER NODES, on the node
// at a "host:port" address. It tries once, and waits while the node answers pings.
func (c *Client) DoOnNode(ctx context.Context, addr string, args ...string) (reply Reply, err error) {
	var cmd command
	defer c.reportCommand("DoOnNode", &cmd, c.begin(ctx, ""), &err)
	cmd, req, err := c.prepareKeyless(ctx, addr, args)
	if err != nil {
		return Reply{err: err}, err
	}
	req.Addr = addr
	// On a shared connection, a replica that took its time would be taken for a master that has died.
	release := c.router.DoBlocking(ctx, &req)
	release()
	reply = c.finish(ctx, cmd, &req)
	return reply, reply.Err()
}

func (c *Client) prepareKeyless(ctx context.Context, addr string, args []string) (command, route.Request, error) {
	cmd, req, err := c.prepare(ctx, addr, args)
	if err == nil && (len(cmd.keys) > 0 || cmd.spec.blocking) {
		err = fmt.Errorf("shoal: %q has keys or blocks: use Do", args[0])
	}
	return cmd, req, err
}

// DoOnMasters runs a command without keys, such as DBSIZE, FLUSHALL or SCRIPT
// LOAD, once on every master, and returns the replies by address. The error is
// that of one of the replies, if any failed.
func (c *Client) DoOnMasters(ctx context.Context, args ...string) (replies map[string]Reply, err error) {
	var cmd command
	defer c.reportCommand("DoOnMasters", &cmd, c.begin(ctx, ""), &err)
	cmd, req, err := c.prepareKeyless(ctx, "", args)
	if err != nil {
		return nil, err
	}
	// A master that has just been replaced would answer for a replica's data.
	if err := c.router.Refresh(ctx); err != nil {
		return nil, err
	}
	var reqs []route.Request
	for _, req.Addr = range c.router.Masters() {
		reqs = append(reqs, req)
	}
	if len(reqs) == 0 {
		return nil, fmt.Errorf("%w: no slot has an owner", ErrUnavailable)
	}
	c.router.Batch(ctx, reqs)
	replies = make(map[string]Reply, len(reqs))
	for i := range reqs {
		replies[reqs[i].Addr] = c.finish(ctx, cmd, &reqs[i])
	}
	return replies, batchFailure(reqs)
}

// Pipeline runs commands as Do would, all in one round trip to each node, and
// returns a reply for each. The error is that of one of the replies, if any
// failed. If a command is one that Do refuses, or one that blocks, nothing is
// sent and there are no replies.
//
// A pipeline is not atomic. Commands on one slot run in order, except that one
// which was turned away during a failover or a slot move runs when it is retried.
func (c *Client) Pipeline(ctx context.Context, commands ...[]string) (replies []Reply, err error) {
	var shared command // has the spec of all commands, if they have the same
	defer c.reportCommand("Pipeline", &shared, c.begin(ctx, ""), &err)
	cmds := make([]command, len(commands))
	reqs := make([]route.Request, len(commands))
	writes := false
	for i, args := range commands {
		if cmds[i], reqs[i], err = c.prepare(ctx, "", args); err != nil {
			return nil, err
		}
		if cmds[i].spec.blocking {
			return nil, fmt.Errorf("shoal: %q may block, which would hold up other callers: use Do", args[0])
		}
		writes = writes || reqs[i].Write
		if i == 0 {
			shared.spec = cmds[i].spec
		} else if shared.spec != cmds[i].spec {
			shared.spec = nil
		}
	}
	for i := range reqs {
		reqs[i].Replica = reqs[i].Replica && !writes // a read must see the writes before it
	}
	c.router.Batch(ctx, reqs)
	replies = make([]Reply, len(reqs))
	for i := range reqs {
		replies[i] = c.finish(ctx, cmds[i], &reqs[i])
	}
	return replies, batchFailure(reqs)
}
