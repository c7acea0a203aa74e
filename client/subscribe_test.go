package client_test

import (
	"context"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/client"
)

func receive(t *testing.T, sub *client.Subscription) client.Message {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	m, err := sub.Receive(ctx)
	require.NoError(t, err)
	return m
}

func TestASubscriptionReportsAGapAndGoesOn(t *testing.T) {
	ctx, publisher := t.Context(), connect(t, client.Options{})
	for name, kind := range map[string]struct {
		subscribe func(*client.Client, context.Context, ...string) (*client.Subscription, error)
		publish   func(context.Context, string, []byte) error
		topic     string
		gap       client.Message
	}{
		"channel":       {(*client.Client).Subscribe, publisher.Publish, "news", client.Message{Channel: "news", Gap: true}},
		"pattern":       {(*client.Client).PSubscribe, publisher.Publish, "ne*", client.Message{Pattern: "ne*", Gap: true}},
		"shard channel": {(*client.Client).SSubscribe, publisher.SPublish, "news", client.Message{Channel: "news", Gap: true}},
	} {
		t.Run(name, func(t *testing.T) {
			var wire tap
			c := connect(t, client.Options{Dial: wire.dial})
			sub := must(kind.subscribe(c, ctx, kind.topic))
			want := client.Message{Channel: "news", Pattern: kind.gap.Pattern, Payload: []byte("\x00\r\n")}
			require.NoError(t, kind.publish(ctx, "news", want.Payload))
			assert.Equal(t, want, receive(t, sub))
			wire.hangUp()
			assert.Equal(t, kind.gap, receive(t, sub))
			require.NoError(t, kind.publish(ctx, "news", want.Payload))
			assert.Equal(t, want, receive(t, sub))

			c.Close()
			assert.ErrorIs(t, second(sub.Receive(ctx)), client.ErrClosed)
			assert.ErrorIs(t, second(kind.subscribe(c, ctx, "late")), client.ErrClosed)
			assert.NoError(t, sub.Close())
		})
	}
}

func TestShardChannelsComeAndGoOnOneConnectionToEachMaster(t *testing.T) {
	var wire tap
	c, publisher, ctx := connect(t, client.Options{Dial: wire.dial}), connect(t, client.Options{}), t.Context()
	sub := must(c.SSubscribe(ctx))
	defer sub.Close()
	var rooms []string
	for i := range 50 {
		rooms = append(rooms, "room"+strconv.Itoa(i))
	}
	require.NoError(t, sub.Add(ctx, rooms...))
	assert.Equal(t, 1+3, wire.times("SETINFO"), "one connection has fetched the map")
	for _, room := range rooms {
		require.NoError(t, publisher.SPublish(ctx, room, nil))
		assert.Equal(t, room, receive(t, sub).Channel)
	}

	sub.Remove(rooms...)
	require.NoError(t, sub.Add(ctx, "room1"))
	require.NoError(t, publisher.SPublish(ctx, "room0", nil))
	require.NoError(t, publisher.SPublish(ctx, "room1", []byte("again")))
	assert.Equal(t, client.Message{Channel: "room1", Payload: []byte("again")}, receive(t, sub))
	eventually(t, "the servers know of one channel", func() bool {
		count := 0
		for _, reply := range must(publisher.DoOnMasters(ctx, "PUBSUB", "SHARDCHANNELS", "room*")) {
			count += len(must(reply.List()))
		}
		return count == 1
	})
}

func TestAChannelThatIsAddedAgainHasNoOldMessages(t *testing.T) {
	c, ctx := connect(t, client.Options{}), t.Context()
	sub := must(c.SSubscribe(ctx, "{a}again", "{a}kept"))
	defer sub.Close()
	require.NoError(t, c.SPublish(ctx, "{a}again", []byte("old")))
	require.NoError(t, c.SPublish(ctx, "{a}kept", []byte("kept")))
	require.NoError(t, sub.Add(ctx, "{a}last")) // confirmed behind those messages

	sub.Remove("{a}again")
	require.NoError(t, sub.Add(ctx, "{a}again"))
	require.NoError(t, c.SPublish(ctx, "{a}again", []byte("new")))
	assert.Equal(t, "kept", string(receive(t, sub).Payload))
	assert.Equal(t, "new", string(receive(t, sub).Payload))
}

func TestARefusedSubscriptionSaysSo(t *testing.T) {
	admin, ctx := connect(t, client.Options{}), t.Context()
	must(admin.DoOnMasters(ctx, "ACL", "SETUSER", "listener", "reset", "on", ">pw", "&open", "+@all", "-ping"))
	c := connect(t, client.Options{Username: "listener", Password: "pw"})
	assert.ErrorContains(t, second(c.Subscribe(ctx, "open", "secret")), "NOPERM")
	sub := must(c.Subscribe(ctx, "open"))
	defer sub.Close()
	assert.ErrorContains(t, sub.Add(ctx, "secret"), "NOPERM")
	require.NoError(t, admin.Publish(ctx, "open", []byte("still")))
	assert.Equal(t, "still", string(receive(t, sub).Payload))

	must(admin.DoOnMasters(ctx, "ACL", "SETUSER", "listener", "resetchannels"))
	assert.ErrorContains(t, second(sub.Receive(ctx)), "NOPERM")
}

func TestAnAddSucceedsAfterOneThatGaveUpOnTheSameChannel(t *testing.T) {
	var wire tap
	c, ctx := connect(t, client.Options{Dial: wire.dial}), t.Context()
	sub := must(c.SSubscribe(ctx, "{a}first"))
	defer sub.Close()
	release := wire.hold()
	defer release()
	hurried, cancel := context.WithCancel(ctx)
	done := make(chan error, 1)
	go func() { done <- sub.Add(hurried, "{a}second") }()
	eventually(t, "it is sent", func() bool { return wire.times("{a}second") == 1 })
	cancel()
	require.ErrorIs(t, <-done, context.Canceled)

	time.AfterFunc(20*time.Millisecond, release) // so that the first confirmation comes during the second Add
	require.NoError(t, sub.Add(ctx, "{a}second"))
	require.NoError(t, c.SPublish(ctx, "{a}second", nil))
	assert.Equal(t, "{a}second", receive(t, sub).Channel)
}
