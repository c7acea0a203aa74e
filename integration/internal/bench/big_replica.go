package main

import (
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/shoal-cache/shoal/integration/internal/harness"
)

// addReplica measures a new replica, and removes it again.
func (r *bigRig) addReplica(record meter, writes batches) {
	master := r.master()
	replica := r.cluster.Add()
	replica.Start()
	for _, n := range r.cluster.Others(replica) {
		replica.Meet(n)
	}
	harness.Wait(r.t, "the nodes to meet", r.cluster.Agreed)
	masterID, replicaID, triesBefore := master.ID(), replica.ID(), copiesTried(master, replica)

	peak := watchPeak(r.t, replica)
	finished := r.timeWork(record, master, writes,
		func() { replica.Do("CLUSTER", "REPLICATE", masterID) },
		func() error { return inStep(master, replica) })
	r.reportReceiver(record, replica, peak(), finished)
	record("tries", float64(max(1, copiesTried(master, replica)-triesBefore)))
	if finished {
		r.checkReplica(master, replica)
	}

	replica.Kill()
	r.cluster.Remove(replica)
	for _, n := range r.cluster.Nodes {
		harness.Wait(r.t, "the replica to be forgotten", func() error { _, err := n.Try("CLUSTER", "FORGET", replicaID); return err })
	}
	r.cluster.WaitHealthy()
	harness.Wait(r.t, "the master to take writes", func() error { _, err := master.Try(r.data.write...); return err })
}

// inStep returns nil if the replica has applied all that the master had a moment ago. That
// its link is up is not enough: it may still have seconds of writes to work through.
func inStep(master, replica *harness.Node) error {
	const head, mostLag = 20 * time.Millisecond, 100 * time.Millisecond
	ahead, err := replicationInfo(master)
	if err != nil {
		return err
	}
	asked := time.Now()
	time.Sleep(head)
	behind, err := replicationInfo(replica)
	if err != nil {
		return err
	}
	if behind["master_link_status"] != "up" || !strings.Contains(ahead["slave0"], "state=online") {
		return errors.New("the replica is not in step")
	}
	wanted, wantedErr := strconv.ParseInt(ahead["master_repl_offset"], 10, 64)
	applied, appliedErr := strconv.ParseInt(behind["slave_repl_offset"], 10, 64)
	return errors.Join(wantedErr, appliedErr,
		harness.Unless(applied >= wanted && time.Since(asked) < mostLag, "the replica lags"))
}

func replicationInfo(n *harness.Node) (map[string]string, error) {
	reply, err := n.Try("INFO", "replication")
	return harness.Fields(reply.Str), err
}

// copiesTried is a count that rises with each copy. Shoal counts those that succeed, and logs the others.
func copiesTried(master, replica *harness.Node) int64 {
	if master.IsRedis() {
		return master.InfoInt("sync_full")
	}
	return replica.InfoInt("copies_received") + int64(strings.Count(replica.Log(), "could not join the shard"))
}

// checkReplica fails unless the replica comes to hold what the master does. Redis's digest
// would take several times as long as its copy.
func (r *bigRig) checkReplica(master, replica *harness.Node) {
	contents := r.lengths
	if !master.IsRedis() {
		contents = func(n *harness.Node) string { return r.lengths(n) + ", digest " + n.Do("DEBUG", "DIGEST").Str }
	}
	harness.Wait(r.t, "the last writes to reach the replica", func() error { return inStep(master, replica) })
	if got, want := contents(replica), contents(master); got != want {
		r.t.Errorf("the replica of the %s has %s; its master has %s", r.data.name, got, want)
	}
}
