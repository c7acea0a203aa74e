package formation

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/gossip"
	"github.com/shoal-cache/shoal/slots"
)

// The model delivers records late, twice, in part and in any order. It assumes only that
// gossip outruns an operator, and a step that waits.

type records struct {
	nodes  map[string]gossip.Node
	shards map[string]gossip.Shard
}

func (r records) clone() records { return records{maps.Clone(r.nodes), maps.Clone(r.shards)} }

type process struct {
	records
	id      string
	down    bool
	reached map[int]bool // seeds
}

type message struct {
	to *process
	records
}

type model struct {
	t               *testing.T
	random          *rand.Rand
	replicas, seeds int
	processes       []*process
	inFlight        []message
	dead, forgotten map[string]bool // as every node knows
}

const modelMasters = 3

func (m *model) start(host string, port int) *process {
	id := fmt.Sprintf("%08x", m.random.Uint32())
	self := gossip.Node{ID: id, IP: host, Port: port, Shard: "shard of " + id}
	p := &process{id: id, reached: map[int]bool{}, records: records{map[string]gossip.Node{id: self}, map[string]gossip.Shard{}}}
	p.shards[self.Shard] = gossip.Shard{ID: self.Shard, Master: id}
	return p
}

func (p *process) learn(news records) {
	for id, n := range news.nodes {
		if old, ok := p.nodes[id]; !ok || n.Revision > old.Revision {
			p.nodes[id] = n
		}
	}
	for id, s := range news.shards {
		if old, ok := p.shards[id]; !ok || s.Revision > old.Revision {
			p.shards[id] = s
		}
	}
}

// publish changes p's record, and pushes it, with only its shard's, to the nodes that p knows.
func (m *model) publish(p *process, self gossip.Node) {
	self.Revision++
	p.nodes[p.id] = self
	own := records{map[string]gossip.Node{p.id: self}, map[string]gossip.Shard{self.Shard: p.shards[self.Shard]}}
	for _, to := range m.processes {
		if _, known := p.nodes[to.id]; known && to != p {
			m.inFlight = append(m.inFlight, message{to, own})
		}
	}
}

func (m *model) state(p *process) State {
	s := State{
		Self: p.id, Masters: modelMasters, Replicas: m.replicas, Timeout: time.Second,
		SeedQuorum: 2*len(p.reached) > m.seeds, Slots: map[string][]slots.Range{},
	}
	for _, id := range slices.Sorted(maps.Keys(p.nodes)) {
		if m.forgotten[id] {
			continue
		}
		n := p.nodes[id]
		shard := p.shards[n.Shard]
		owns := len(shard.Claims) > 0
		s.Nodes = append(s.Nodes, Node{Node: n, Failed: m.dead[id], Blank: !owns, Serves: owns && shard.Master == id})
		s.Formed = s.Formed || owns || n.Plan != nil
		if owns {
			s.Slots[n.Shard] = []slots.Range{shard.Claims[0].Range}
		}
	}
	return s
}

func (m *model) carryOut(p *process, step Step) {
	self := p.nodes[p.id]
	switch step.Action {
	case Nothing:
		return
	case Back:
		self.Backs = step.Target
	case DrawUp, CopyPlan, DropPlan:
		self.Plan = step.Plan
	case Claim:
		p.shards[self.Shard] = gossip.Shard{ID: self.Shard, Master: p.id, Revision: 1, Claims: []slots.Claim{{Range: step.Slots}}}
	case Join, StandIn:
		self.Shard, self.Spare = step.Target, step.Action == StandIn
	case Release:
		self.Shard, self.Spare = fmt.Sprint("shard ", m.random.Uint32()), false
	}
	m.publish(p, self)
}

func (m *model) running() []*process {
	return slices.DeleteFunc(slices.Clone(m.processes), func(p *process) bool { return p.down })
}

func (m *model) anyRunning() *process { return m.running()[m.random.IntN(len(m.running()))] }

func (m *model) trade(p *process, with int) {
	other := m.processes[with]
	if _, known := p.nodes[other.id]; other.down || !known && with >= m.seeds {
		return
	}
	other.learn(p.records)
	p.learn(other.records)
	if with < m.seeds {
		p.reached[with] = true
	}
}

// turn lets one thing happen that takes no time.
func (m *model) turn() {
	p := m.anyRunning()
	switch roll := m.random.IntN(20); {
	case roll == 0:
		m.trade(p, m.random.IntN(len(m.processes)))
	case roll == 1: // a replica takes over
		self := p.nodes[p.id]
		if shard := p.shards[self.Shard]; m.replicas > 1 && len(shard.Claims) > 0 && shard.Master != p.id && !self.Spare {
			shard.Master, shard.Revision = p.id, m.random.Uint64N(8)+shard.Revision<<3
			if shard.Revision < 1<<12 {
				p.shards[self.Shard] = shard
				m.publish(p, self)
			}
		}
	case roll < 12 && len(m.inFlight) > 0:
		i := m.random.IntN(len(m.inFlight))
		if msg := m.inFlight[i]; !msg.to.down {
			msg.to.learn(msg.clone())
		}
		m.inFlight = slices.Delete(m.inFlight, i, i+1)
	default:
		if step := m.state(p).Next(); step.After == 0 {
			m.carryOut(p, step)
		}
	}
}

func (m *model) converge() {
	for range 2 {
		for _, p := range m.running() {
			for i := range m.processes {
				m.trade(p, i)
			}
		}
	}
}

// finish takes the most urgent step, until none is left.
func (m *model) finish() {
	for range 200 {
		m.converge()
		var next *process
		var due Step
		for _, p := range m.running() {
			if step := m.state(p).Next(); step.Action != Nothing && (next == nil || step.After < due.After) {
				next, due = p, step
			}
		}
		if next == nil {
			return
		}
		m.carryOut(next, due)
	}
	m.t.Fatal("the nodes never come to rest")
}

// run takes up to so many turns.
func (m *model) run(turns int) {
	for range m.random.IntN(turns) {
		m.turn()
	}
}

// lose kills a node for good, and starts a blank one on its host.
func (m *model) lose(p *process) {
	was := p.nodes[p.id]
	p.down = true
	m.run(100)
	m.converge()
	m.dead[p.id] = true
	if m.random.IntN(2) == 0 {
		m.forgotten[p.id], was.Port = true, was.Port+100
	}
	m.processes[slices.Index(m.processes, p)] = m.start(was.IP, was.Port)
	m.converge()
	// A shard whose master is gone elects another. If it has none, an operator forgets it.
	for _, other := range m.running() {
		self := other.nodes[other.id]
		if shard := other.shards[self.Shard]; shard.Master == p.id {
			shard.Master, shard.Revision = other.id, 1<<20
			other.shards[self.Shard] = shard
			m.converge()
			return
		}
	}
	m.forgotten[p.id] = m.forgotten[p.id] || len(p.shards[was.Shard].Claims) > 0
}

func TestClusterFormsWhateverOrderRecordsArriveIn(t *testing.T) {
	for seed := range uint64(100) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			m := &model{t: t, random: random, replicas: 1 + random.IntN(2), seeds: 1 + random.IntN(3), dead: map[string]bool{}, forgotten: map[string]bool{}}
			extra := random.IntN(2) * random.IntN(4)
			for i := range modelMasters*(1+m.replicas) + extra {
				m.processes = append(m.processes, m.start(fmt.Sprint("host ", i%3), i))
			}
			m.run(100)
			m.converge()
			m.run(600)
			victim, lost := m.anyRunning(), random.IntN(3) == 0
			if lost {
				m.lose(victim)
			} else { // it restarts, and misses what is sent meanwhile
				victim.down = true
				m.run(200)
				victim.down = false
			}
			m.run(600)
			m.finish()

			s := m.state(m.anyRunning())
			require.ElementsMatch(t, slots.Split(modelMasters), slices.Concat(slices.Collect(maps.Values(s.Slots))...))
			var masters []Node
			for shard := range s.Slots {
				members := slices.DeleteFunc(slices.Clone(s.Nodes), func(n Node) bool { return n.Shard != shard || n.Failed })
				require.Len(t, members, 1+m.replicas)
				if !lost {
					require.Equal(t, len(members), distinct(members, hostOf), "a shard's nodes are on different hosts")
					require.False(t, slices.ContainsFunc(members, func(n Node) bool { return n.Spare }), "all are as planned")
				}
				masters = append(masters, s.node(shard[len("shard of "):]))
			}
			if !lost {
				require.Equal(t, modelMasters, distinct(masters, hostOf))
			}
		})
	}
}
