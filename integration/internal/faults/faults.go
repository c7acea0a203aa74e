// Package faults puts a 3+3 cluster through a seeded schedule of kills, pauses, cuts and
// restarts while clients use it, and checks what they saw against the promises.
//
// Each round takes fresh keys, injects one fault, heals it and waits for health. Then:
//   - the history of every key must be linearizable;
//   - no write that was refused with a retryable error may have been applied;
//   - the keys of earlier rounds must be as they were left;
//   - each replica must hold what its master holds.
//
// The seed fixes the schedule and the clients' choices, not the processes' timing.
package faults

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/shoal-cache/shoal/integration/internal/harness"
)

// Plan describes a run.
type Plan struct {
	Seed    uint64
	Faults  int    // how many; 0 means one of each kind
	Durable bool   // run with appendonly, which must survive more kinds of fault
	Distant bool   // put a round trip of 1 ms between nodes, so that several entries are in flight
	Only    string // if set, just the kinds whose name holds this
}

// Result is what a run did and found.
type Result struct {
	Faults                         map[string]int // by kind
	Acknowledged, Refused, Unknown int            // commands
	Violation                      error          // the first broken promise, which ended the run
}

func (r Result) String() string {
	total := 0
	for _, n := range r.Faults {
		total += n
	}
	return fmt.Sprintf("%d faults, %d commands acknowledged, %d refused, %d writes of unknown outcome; %v",
		total, r.Acknowledged, r.Refused, r.Unknown, r.Faults)
}

// Run carries out a plan. A cluster that does not heal fails t.
func Run(t harness.T, plan Plan) Result {
	t.Helper()
	random := rand.New(rand.NewPCG(plan.Seed, 0))
	options := []harness.Option{harness.Cuttable()}
	if plan.Durable {
		policy := []string{"always", "everysec", "no"}[plan.Seed%3]
		options = append(options, harness.With("appendonly", "yes"), harness.With("appendfsync", policy))
	}
	c := harness.StartCluster(t, 3, 1, options...)
	if plan.Distant {
		c.Net.Delay(500 * time.Microsecond)
	}

	var journal []string
	result := Result{Faults: map[string]int{}}
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("replay with -seed %d. The last faults were:", plan.Seed)
			for _, line := range journal[max(0, len(journal)-5):] {
				t.Logf("%s", line)
			}
		}
	})

	var earlier []*history
	for round, kind := range plan.schedule(t, random) {
		s := newScene(t, c, random)
		journal = append(journal, fmt.Sprintf("%s round %d: %s; %v", time.Now().Format("15:04:05.000"), round, kind.name, s))
		result.Faults[kind.name]++

		w := startWorkload(t, c, "r"+strconv.Itoa(round), random.Uint64())
		s.wait(50, 150)
		kind.inject(s)
		s.heal()
		w.stop()

		earlier = append(earlier, w.histories...)
		if err := audit(c, earlier); err != nil {
			result.Violation = fmt.Errorf("seed %d, round %d (%s): %w", plan.Seed, round, kind.name, err)
			break
		}
		c.WaitEqualData()
	}
	for _, h := range earlier {
		result.Acknowledged += h.acknowledged
		result.Refused += h.refusals
		result.Unknown += h.unknown
	}
	return result
}

// schedule deals from shuffled decks, so that even a short run meets every kind.
func (p Plan) schedule(t harness.T, random *rand.Rand) []kind {
	deck := slices.DeleteFunc(slices.Clone(kinds), func(k kind) bool {
		return k.needsDisk && !p.Durable || !strings.Contains(k.name, p.Only)
	})
	if len(deck) == 0 {
		t.Skipf("this plan has no kind of fault named like %q", p.Only)
	}
	if p.Faults == 0 {
		p.Faults = len(deck)
	}
	var schedule []kind
	for len(schedule) < p.Faults {
		random.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
		schedule = append(schedule, deck...)
	}
	return schedule[:p.Faults]
}

// audit reads every key once more and checks the histories that have changed.
func audit(c *harness.Cluster, histories []*history) error {
	router := harness.NewRouter(c.Addrs())
	defer router.Close()
	for _, h := range slices.Backward(histories) {
		call := now()
		reply, err := router.Do("GET", h.key)
		if err != nil {
			return fmt.Errorf("GET %s on a healthy cluster: %w", h.key, err)
		}
		if h.checked && h.final == reply.Str {
			continue
		}
		h.record(auditor, request{name: "GET"}, call, reply, nil)
		if err := h.check(); err != nil {
			return fmt.Errorf("key %s in slot %d: %w", h.key, harness.Slot(h.key), err)
		}
		h.checked, h.final = true, reply.Str
	}
	return nil
}
