package client

import (
	"context"

	"github.com/shoal-cache/shoal/client/internal/resp"
	"github.com/shoal-cache/shoal/client/internal/route"
	"github.com/shoal-cache/shoal/client/internal/subscribe"
	"github.com/shoal-cache/shoal/slots"
)

// Message is what a [Subscription] receives.
type Message struct {
	// Channel is the one that the message was published on. It is "" in a pattern's gap.
	Channel string
	// Pattern is the one that matched, if the subscription is by [Client.PSubscribe].
	Pattern string
	Payload []byte
	// Gap says that this is no message, but a notice: messages of the channel or pattern may have
	// been lost here. The subscription works again, so now is the time to read what they would have told.
	Gap bool
}

// Subscription listens to channels, or to patterns. It subscribes again whenever a node fails or a slot
// moves, for as long as that takes. It is safe for concurrent use, and must be closed.
type Subscription struct {
	client  *Client
	set     *subscribe.Set
	kind    subscribe.Kind
	command string
}

// Subscribe listens to what [Client.Publish] sends. It returns once the server has confirmed the channels.
// ctx bounds only this call.
//
// A message may pass from one node to another, and be lost between them. The subscription reports a gap
// when it sees a node fail or return, but not every such loss shows in that way. One that was held up
// between nodes may come late, or again, after a gap.
func (c *Client) Subscribe(ctx context.Context, channels ...string) (*Subscription, error) {
	return c.subscribe(ctx, "Subscribe", "SUBSCRIBE", subscribe.Channels, channels)
}

// PSubscribe is [Client.Subscribe] for all channels that match glob patterns.
func (c *Client) PSubscribe(ctx context.Context, patterns ...string) (*Subscription, error) {
	return c.subscribe(ctx, "PSubscribe", "PSUBSCRIBE", subscribe.Patterns, patterns)
}

// SSubscribe listens to shard channels, in any slots: to what [Client.SPublish] sends. Unless the client
// uses proxy ports, every message that the channel's master has taken is received, or a gap follows it.
func (c *Client) SSubscribe(ctx context.Context, channels ...string) (*Subscription, error) {
	return c.subscribe(ctx, "SSubscribe", "SSUBSCRIBE", subscribe.ShardChannels, channels)
}

func (c *Client) subscribe(ctx context.Context, op, command string, kind subscribe.Kind, names []string) (s *Subscription, err error) {
	defer c.report(op, "", c.begin(ctx, command), &err)
	set := subscribe.New(c.ctx, subscribe.Config{
		Router: c.router, Kind: kind, Timeout: c.options.Timeout,
		Refused: func(reply resp.Value) error { return ServerError(reply.Bytes) },
	})
	if err := set.Add(ctx, names); err != nil {
		set.Close()
		return nil, err
	}
	return &Subscription{client: c, set: set, kind: kind, command: command}, nil
}

// Add listens to more channels, or patterns, of the subscription's kind. After an error it has added none.
func (s *Subscription) Add(ctx context.Context, names ...string) (err error) {
	defer s.client.report("Add", "", s.client.begin(ctx, s.command), &err)
	return s.set.Add(ctx, names)
}

// Remove stops listening to channels or patterns. Their messages that have not been received are dropped.
func (s *Subscription) Remove(names ...string) { s.set.Remove(names) }

// Receive waits for the next message or gap. Up to 32 MiB of messages wait for it, and a gap stands for
// any more. An error other than that of ctx is final: [ErrClosed], or the server's refusal to subscribe again.
func (s *Subscription) Receive(ctx context.Context) (Message, error) {
	m, err := s.set.Receive(ctx)
	if s.kind == subscribe.Patterns {
		return Message{Channel: m.Channel, Pattern: m.Topic, Payload: m.Payload, Gap: m.Gap}, err
	}
	return Message{Channel: m.Topic, Payload: m.Payload, Gap: m.Gap}, err
}

// Close ends the subscription. It may be called more than once, and always returns nil.
func (s *Subscription) Close() error {
	s.set.Close()
	return nil
}

// Publish sends a message to the channel's subscribers on all nodes. Like a write, it is never sent twice.
func (c *Client) Publish(ctx context.Context, channel string, payload []byte) (err error) {
	defer c.report("Publish", "", c.begin(ctx, "PUBLISH"), &err)
	return c.publish(ctx, "PUBLISH", channel, payload)
}

// SPublish is [Client.Publish] for a shard channel, which costs only its own shard any work.
func (c *Client) SPublish(ctx context.Context, channel string, payload []byte) (err error) {
	defer c.report("SPublish", "", c.begin(ctx, "SPUBLISH"), &err)
	return c.publish(ctx, "SPUBLISH", channel, payload)
}

// publish keeps a channel to one node, so that its messages keep their order.
func (c *Client) publish(ctx context.Context, command, channel string, payload []byte) error {
	req := route.Request{Wire: storeCommand(payload, 0, command, channel), Slot: slots.Of(channel), Write: true}
	c.router.Do(ctx, &req)
	return failure(&req)
}
