package server

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/node/internal/gate"
	"github.com/shoal-cache/shoal/replication"
	"github.com/shoal-cache/shoal/slots"
)

func TestSubscribeInResp2(t *testing.T) {
	r := start(t)
	p, sender := r.dial(), r.dial()
	p.send("SUBSCRIBE a b", "PSUBSCRIBE [ab]*", "SSUBSCRIBE a", "PING")
	p.expect("[subscribe a 1]", "[subscribe b 2]", "[psubscribe [ab]* 3]", "[ssubscribe a 1]", "[pong ]")
	require.Contains(t, p.do("GET a"), "-ERR Can't execute 'get'")

	sender.check("PUBLISH a 1", "2")
	sender.check("SPUBLISH a 2", "1")
	sender.check("PUBLISH c 3", "0")
	p.expect("[message a 1]", "[pmessage [ab]* a 1]", "[smessage a 2]")
	sender.check("PUBSUB NUMSUB a c", "[a 1 c 0]")
	sender.check("PUBSUB CHANNELS b*", "[b]")
	sender.check("PUBSUB NUMPAT", "1")
	require.Contains(t, sender.do("CLIENT LIST TYPE pubsub"), "flags=P db=0 sub=2 psub=1 ssub=1 multi=-1")

	p.send("UNSUBSCRIBE", "PUNSUBSCRIBE", "SUNSUBSCRIBE a", "UNSUBSCRIBE", "GET a")
	p.expect("[unsubscribe a 2]", "[unsubscribe b 1]", "[punsubscribe [ab]* 0]", "[sunsubscribe a 0]", "[unsubscribe nil 0]", "nil")
}

func TestNoMessageFollowsUnsubscribe(t *testing.T) {
	p := start(t).dial3()
	p.send("SUBSCRIBE a", "PUBLISH a 1", "UNSUBSCRIBE a", "PUBLISH a 2")
	p.expect(">[subscribe a 1]", "1", ">[message a 1]", ">[unsubscribe a 0]", "0")
	p.quiet()
}

func TestEventsAndMessagesWaitForCommit(t *testing.T) {
	r := start(t, "--notify-keyspace-events", "KEA")
	p, writer := r.dial(), r.dial()
	p.check("PSUBSCRIBE *", "[psubscribe * 1]")
	for i, fate := range []replication.Fate{replication.Void, replication.Committed} {
		writer.queue("SET a 1", "PUBLISH news "+[]string{"lost", "kept"}[i])
		r.stream.stall()
		writer.send("EXEC")
		r.untilRecords(i + 1)
		p.silent()
		r.stream.settle(fate)
		writer.read()
	}
	p.expect("[pmessage * __keyspace@0__:a set]", "[pmessage * __keyevent@0__:set a]", "[pmessage * news kept]")

	writer.check("CONFIG SET notify-keyspace-events xE", "OK")
	writer.check("SET b 1 PX 1", "OK")
	p.expect("[pmessage * __keyevent@0__:expired b]")
}

func TestShardSubscribersFollowTheirSlot(t *testing.T) {
	r := start(t, "--cluster-enabled", "yes")
	moved, deposed, plain := r.dial(), r.dial(), r.dial()
	moved.check("SSUBSCRIBE a", "[ssubscribe a 1]")
	deposed.check("SSUBSCRIBE b", "[ssubscribe b 1]")
	plain.check("SUBSCRIBE a", "[subscribe a 1]")

	var lower slots.Set
	lower.Add(slots.Range{Last: 8000})
	r.publish(gate.Master, lower)
	moved.expect("[sunsubscribe a 0]")
	moved.check("SSUBSCRIBE a", "-MOVED 15495 there:1")
	moved.check("SPUBLISH a 1", "-MOVED 15495 there:1")

	r.publish(gate.Replica, lower)
	deposed.closed()
	plain.check("PING", "[pong ]")
	moved.check("SSUBSCRIBE b", "[ssubscribe b 1]")
}

func TestSubscriberThatDoesNotReadIsDropped(t *testing.T) {
	r := start(t)
	r.dial().check("SUBSCRIBE a", "[subscribe a 1]")
	sender, line := r.dial(), "PUBLISH a "+strings.Repeat("x", 60_000)
	for sender.do(line) == "1" {
		continue
	}
	require.Equal(t, "1", sender.info("client_output_buffer_limit_disconnections"))
}

func TestPushesReachAClientThatWantsNoReplies(t *testing.T) {
	r := start(t)
	p, sender := r.dial3("CLIENT TRACKING ON"), r.dial()
	p.send("CLIENT REPLY OFF", "GET k", "SUBSCRIBE", "SUBSCRIBE a b", "PING", "PSUBSCRIBE c*", "SSUBSCRIBE d")
	p.expect(">[subscribe a 1]", ">[subscribe b 2]", ">[psubscribe c* 3]", ">[ssubscribe d 1]")
	sender.check("SET k 1", "OK")
	p.expect(staleK)
	p.send("PUBLISH a 1", "UNSUBSCRIBE a")
	p.expect(">[message a 1]", ">[unsubscribe a 2]")
	p.send("MULTI", "PING", "PUNSUBSCRIBE", "EXEC")
	p.expect(">[punsubscribe c* 1]")
	p.check("CLIENT REPLY ON", "OK")

	old := r.dial()
	old.send("CLIENT REPLY SKIP", "SUBSCRIBE a", "PING")
	old.expect("[subscribe a 1]", "[pong ]")
}
