package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/shoal-cache/shoal/integration/internal/harness"
)

// bigRig is one server's cluster for one data set, which is loaded once for all jobs.
type bigRig struct {
	t       harness.T
	data    bigData
	size    scaling
	server  contender
	cluster *harness.Cluster // two masters, the first with the data; nil until a job needs it
	batches int              // written so far
}

// startBigCluster tunes Redis to copy as well as it can. Shoal ignores these settings.
func startBigCluster(t harness.T, masters, replicas int, options ...harness.Option) *harness.Cluster {
	return harness.StartCluster(t, masters, replicas, append(options,
		harness.With("client-output-buffer-limit", "replica 4gb 4gb 0"),
		harness.With("repl-diskless-load", "on-empty-db"))...)
}

// master returns the node that holds the data.
func (r *bigRig) master() *harness.Node {
	if r.cluster == nil {
		r.cluster = startBigCluster(r.t, 2, 0, r.server.option)
		r.load(r.cluster.Nodes[0])
	}
	return r.cluster.Nodes[0]
}

// load gives a node the data, with all that the steady writes will add to it.
func (r *bigRig) load(n *harness.Node) {
	conn := n.Dial()
	r.data.fill(r.t, conn)
	for _, writes := range []batches{r.data.writes, rewriteKeys(otherTag)} {
		for i := range hotCount / perBatch {
			batch := writes(i)
			pipe(r.t, conn, len(batch), func(i int) []string { return batch[i] }, nil)
		}
	}
	r.batches = hotCount / perBatch
}

func (r *bigRig) nextBatch(writes batches) [][]string {
	r.batches++
	return writes(r.batches - 1)
}

// lengths describes how much of the data a master or replica holds.
func (r *bigRig) lengths(n *harness.Node) string {
	conn := n.Dial()
	ask := func(command ...string) harness.Reply {
		reply, err := conn.Do(command...)
		harness.Must(r.t, err)
		return reply
	}
	ask("READONLY")
	text := "length " + ask(r.data.length...).Str
	if r.data.pending != nil {
		text += ", pending " + ask(r.data.pending...).Elems[0].Str
	}
	return text
}

// errNotBegun tells timeWork that the clock has yet to start.
var errNotBegun = errors.New("it has not begun")

// timeWork calls start and then polls done, while clients use the sender. It records the
// time, what the clients saw and the sender's memory, and reports whether the work finished.
func (r *bigRig) timeWork(record meter, sender *harness.Node, writes batches, start func(), done func() error) (finished bool) {
	rest := atRest(r.t, sender)
	peak := watchPeak(r.t, sender)
	clients := r.startClients(sender, writes)
	time.Sleep(200 * time.Millisecond) // for the writes to reach their pace

	began, written := time.Now(), clients.written.Load()
	deadline := began.Add(r.size.limit)
	start()
	err := done()
	for ; err != nil && time.Now().Before(deadline); err = done() {
		if errors.Is(err, errNotBegun) {
			began, written = time.Now(), clients.written.Load()
		}
		time.Sleep(10 * time.Millisecond)
	}
	seconds, written := time.Since(began).Seconds(), clients.written.Load()-written
	clients.stop()

	if err == nil {
		record("seconds", seconds)
	} else {
		record("seconds", unfinished)
		fmt.Printf("%s was given up after %v: %v\n", r.server.name, r.size.limit, err)
	}
	if writes != nil {
		record("writes reached, MB/s", megabytes(written)/seconds)
	}
	clients.report(record)
	record("sender at rest, MB", megabytes(rest))
	record("sender extra MB", megabytes(peak()-rest))
	return err == nil
}

// reportReceiver records a receiver's memory. One that never got all the data has no size at rest.
func (r *bigRig) reportReceiver(record meter, n *harness.Node, peak int64, finished bool) {
	record("receiver peak MB", megabytes(peak))
	extra := unfinished
	if finished {
		extra = megabytes(peak - atRest(r.t, n))
	}
	record("receiver extra MB", extra)
}
