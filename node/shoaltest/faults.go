package shoaltest

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/shoal-cache/shoal/node/internal/gate"
	"github.com/shoal-cache/shoal/replication"
	"github.com/shoal-cache/shoal/slots"
)

// electionLimit is how long MasterOf waits.
const electionLimit = 10 * time.Second

// MasterOf returns the address of the node that serves key. It waits out an election,
// and returns "" if there is still no master after 10 s.
func (c *Cluster) MasterOf(key string) (addr string) {
	_ = poll(electionLimit, func() error { // addr says how it went
		for _, m := range c.nodes {
			if served := m.served(); served.Has(slots.Of(key)) {
				addr = m.addr
				return nil
			}
		}
		return errors.New("no master")
	})
	return addr
}

// Kill ends the node at addr as a crash would: its connections close, it hands nothing over, and
// it forgets its keys. A replica takes over, if the cluster has three
// nodes or more. Kill does not wait for that.
func (c *Cluster) Kill(addr string) error {
	c.changing.Lock()
	defer c.changing.Unlock()
	m, err := c.find(addr)
	if err == nil {
		m.kill()
	}
	return err
}

// Restart starts the node at addr again, on the same ports and with the same id. If it is running, it
// is killed first. Restart returns once the node accepts clients; [Cluster.WaitHealthy] waits for the rest.
func (c *Cluster) Restart(addr string) error {
	c.changing.Lock()
	defer c.changing.Unlock()
	m, err := c.find(addr)
	if err != nil {
		return err
	}
	m.kill()
	if err := m.start(); err != nil {
		return fmt.Errorf("shoaltest: restarting %s: %w", addr, err)
	}
	return nil
}

// Failover has the master at addr hand its shard over to a replica, as for planned work.
// It returns once that replica is the master.
func (c *Cluster) Failover(addr string) error {
	c.changing.Lock()
	defer c.changing.Unlock()
	master, err := c.find(addr)
	if err != nil {
		return err
	}
	status := master.status()
	if status.Role != replication.Master {
		return fmt.Errorf("shoaltest: %s is not a running master", addr)
	}
	i := slices.IndexFunc(c.nodes, func(m *member) bool { return m != master && m.status().Shard == status.Shard })
	if i < 0 {
		return fmt.Errorf("shoaltest: %s has no running replica", addr)
	}
	replica := c.nodes[i]
	if err = poll(waitLimit, func() error { return replica.checkInSync(master) }); err == nil {
		_, err = ask(replica, "CLUSTER FAILOVER")
	}
	if err != nil {
		return fmt.Errorf("shoaltest: %w", err)
	}
	return nil
}

// WaitHealthy waits, for up to 30 s, until every slot is served, every running replica is in sync,
// and every running node knows all that. A shard that has a replica then survives the next Kill.
func (c *Cluster) WaitHealthy() error {
	if err := poll(waitLimit, c.checkHealthy); err != nil {
		return fmt.Errorf("shoaltest: the cluster is not healthy after %v: %w", waitLimit, err)
	}
	return nil
}

// find needs c.changing.
func (c *Cluster) find(addr string) (*member, error) {
	if c.closed {
		return nil, errors.New("shoaltest: the cluster is closed")
	}
	for _, m := range c.nodes {
		if addr == m.addr || addr == m.proxyAddr {
			return m, nil
		}
	}
	return nil, fmt.Errorf("shoaltest: no node has the address %q", addr)
}

func (c *Cluster) checkHealthy() error {
	running := slices.DeleteFunc(slices.Clone(c.nodes), func(m *member) bool { return m.running() == nil })
	masters, served := map[string]*member{}, 0 // by shard
	for _, m := range running {
		if set := m.served(); set.Len() > 0 {
			masters[m.status().Shard], served = m, served+set.Len()
		}
	}
	if served != slots.Count {
		return fmt.Errorf("%d of %d slots are served", served, slots.Count)
	}
	for _, m := range running {
		master := masters[m.status().Shard]
		switch {
		case master == nil && m.status().Role != replication.Master: // a master may have given all its slots away
			return fmt.Errorf("%s has no master", m.addr)
		case master != nil && master != m:
			if err := m.checkInSync(master); err != nil {
				return err
			}
			// Two nodes have no third vote.
			if len(running) > 2 && !master.status().FailoverReady {
				return fmt.Errorf("%s is not ready to fail over", master.addr)
			}
		}
		if err := m.checkKnows(masters); err != nil {
			return err
		}
	}
	return nil
}

// served returns the slots that the node serves as a master.
func (m *member) served() (set slots.Set) {
	if r := m.running(); r != nil {
		if view := r.probe.Gate.Peek(); view.Role == gate.Master {
			return view.Slots
		}
	}
	return set
}

func (m *member) checkInSync(master *member) error {
	if status := m.status(); !status.InSync || status.Master != master.id {
		return fmt.Errorf("%s is not in sync with %s", m.addr, master.addr)
	}
	return nil
}

// checkKnows checks that the node lists the masters as such, and none of them as failed.
func (m *member) checkKnows(masters map[string]*member) error {
	listing, err := ask(m, "CLUSTER NODES")
	if err != nil {
		return err
	}
	for _, master := range masters {
		if !strings.Contains(listing, fmt.Sprintf("%s@%d master -", master.addr, master.peerPort)) && master != m {
			return fmt.Errorf("%s does not know that %s is a master", m.addr, master.addr)
		}
	}
	return nil
}

// poll repeats check until it returns nil, or for limit.
func poll(limit time.Duration, check func() error) error {
	for start := time.Now(); ; time.Sleep(pollEvery) {
		if err := check(); err == nil || time.Since(start) > limit {
			return err
		}
	}
}
