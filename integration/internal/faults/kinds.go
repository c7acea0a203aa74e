package faults

import (
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/shoal-cache/shoal/integration/internal/harness"
)

// kind is a way to hurt the cluster. It need not repair anything.
//
// A memory-only shard may start empty once it has lost its master and another voter
// together, so only kinds marked needsDisk may do that.
type kind struct {
	name      string
	needsDisk bool
	inject    func(*scene)
}

// Holds run from well under the 500 ms node timeout to well over it.
var kinds = []kind{
	{name: "kill master", inject: func(s *scene) { s.master.Kill(); s.wait(0, 1200) }},
	{name: "kill any", inject: func(s *scene) { s.victim.Kill(); s.wait(0, 1200) }},
	{name: "restart at once", inject: func(s *scene) { s.victim.Kill(); s.wait(0, 100) }},
	{name: "stop", inject: func(s *scene) { s.victim.Term(); s.wait(0, 500) }},
	{name: "kill replicas", inject: func(s *scene) { harness.KillAll(s.Replicas()...); s.wait(0, 1500) }},
	{name: "pause master", inject: func(s *scene) { s.master.Pause(); s.wait(600, 1500) }},
	{name: "pause any", inject: func(s *scene) { s.victim.Pause(); s.wait(100, 1500) }},
	{name: "isolate master", inject: func(s *scene) { s.Net.Cut(s.master, s.Nodes...); s.wait(300, 1500) }},
	{name: "mute", inject: func(s *scene) { s.Net.Drop(s.victim, s.Nodes...); s.wait(300, 1500) }},
	{name: "deafen", inject: func(s *scene) { s.Net.Deafen(s.victim, s.Nodes...); s.wait(300, 1500) }},
	{name: "cut one link", inject: func(s *scene) {
		s.Net.Cut(s.voters[0], s.voters[1])
		s.wait(300, 2500)
	}},
	{name: "split", inject: func(s *scene) {
		order := s.random.Perm(len(s.Nodes))
		size := 2 + s.random.IntN(2)
		for _, i := range order[:size] {
			for _, j := range order[size:] {
				s.Net.Cut(s.Nodes[i], s.Nodes[j])
			}
		}
		s.wait(300, 1500)
	}},
	{name: "flap", inject: func(s *scene) {
		for range 4 {
			s.Net.Cut(s.voters[0], s.Nodes...)
			s.wait(100, 700)
			s.Net.Heal()
			s.wait(10, 150)
		}
	}},
	{name: "lag replica, kill master", inject: func(s *scene) {
		s.Net.Drop(s.master, s.replica)
		s.wait(20, 150)
		s.master.Kill()
		s.wait(300, 1200)
	}},
	{name: "hand over", inject: func(s *scene) { s.replica.Do("CLUSTER", "FAILOVER"); s.wait(100, 300) }},

	{name: "kill two voters", needsDisk: true, inject: func(s *scene) {
		harness.KillAll(s.voters[:2]...)
		s.wait(0, 1200)
	}},
	{name: "kill voters in turn", needsDisk: true, inject: func(s *scene) {
		for _, n := range s.voters {
			n.Kill()
			s.wait(0, 900)
		}
	}},
	{name: "kill all", needsDisk: true, inject: func(s *scene) { harness.KillAll(s.Nodes...); s.wait(0, 300) }},
	{name: "kill during a cut", needsDisk: true, inject: func(s *scene) {
		s.Net.Cut(s.voters[0], s.Nodes...)
		s.wait(100, 1200)
		s.voters[1].Restart()
		s.wait(100, 1200)
	}},
}

// scene is the cluster with one shard picked out. Parts are drawn by role, so that a seed
// means the same whichever node has come to hold a role.
type scene struct {
	*harness.Cluster
	t                        harness.T
	random                   *rand.Rand
	master, replica, witness *harness.Node
	voters                   []*harness.Node // those three, shuffled
	victim                   *harness.Node   // one of them
}

func newScene(t harness.T, c *harness.Cluster, random *rand.Rand) *scene {
	tags := c.Tags()
	tag := tags[random.IntN(len(tags))]
	c.WaitHealthy()
	s := &scene{Cluster: c, t: t, random: random, master: c.MasterOf(tag), replica: c.ReplicaOf(tag), witness: c.WitnessOf(tag)}
	s.voters = []*harness.Node{s.master, s.replica, s.witness}
	random.Shuffle(len(s.voters), func(i, j int) { s.voters[i], s.voters[j] = s.voters[j], s.voters[i] })
	s.victim = s.voters[0]
	return s
}

func (s *scene) String() string {
	return fmt.Sprintf("master %v, replica %v, witness on %v, drawn in the order %v", s.master, s.replica, s.witness, s.voters)
}

// wait lets between so many milliseconds pass.
func (s *scene) wait(least, most int) {
	time.Sleep(time.Duration(least+s.random.IntN(most-least+1)) * time.Millisecond)
}

func (s *scene) heal() {
	s.Net.Heal()
	for _, n := range s.Nodes {
		if n.Paused() {
			n.Resume()
		}
	}
	s.Start()
	s.WaitHealthy()
}
