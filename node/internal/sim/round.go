package sim

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	// stageLimit is how long a round waits for a move to reach a stage that a fault is aimed at.
	stageLimit = time.Second
	// pieceLimit is the same for pieceStage. It leaves time for a snapshot to become due, or a new shard to begin its move.
	pieceLimit = 12 * time.Second
)

// round is the state of the Round that is under way. world.mu guards it.
type round struct {
	// staged holds the faults that wait for a stage of a move.
	staged []aimed
	// lasting counts the faults that have not ended.
	lasting sync.WaitGroup
	// afterwards is what an operator does once the cluster has healed.
	afterwards []func()
	// spared holds the masters that no fault concerns.
	spared []*machine
	// shards is how many had slots when it began.
	shards int
	// calm says that the round has a single fault, so that replicas are in step when it strikes.
	calm bool
	// loaded holds what became of the libraries that were sent.
	loaded []loaded
	// imported is how far the importing client came.
	imported imported
	// staleLoad is the first old value that a caller of GetOrLoad got.
	staleLoad error

	// These are for excuses.go.
	lastBlow  time.Time // when a node last lost data, or its disk
	shardsHit []string  // the shards of which a node has lost data
	mayForget []time.Time
	mayGoBack bool
	// unlessExcused holds what clients saw that only a loss can explain.
	unlessExcused []error
}

// play carries out a round. The histories begin with the keys' present values, and it returns the next.
func (w *world) play(plan Round, histories []*history) []*history {
	faults := w.aim(plan.Faults)
	r := &round{calm: len(faults) == 1, spared: w.sparedBy(faults), shards: len(w.filter((*machine).servesSlots))}
	r.staged = slices.DeleteFunc(slices.Clone(faults), func(f aimed) bool { return f.Stage == "" })
	r.lasting.Add(len(faults))
	w.mu.Lock()
	w.round = r
	w.mu.Unlock()

	stopClients := w.startClients(histories)
	time.Sleep(timeout / 2)
	for _, f := range faults {
		if f.Stage == "" {
			time.AfterFunc(f.At, func() { w.inject(r, f) })
		}
	}
	giveUp := func(limit time.Duration, on func(aimed) bool) {
		time.AfterFunc(limit, func() {
			for range w.takeStaged(r, on) {
				r.lasting.Done()
			}
		})
	}
	grows := slices.ContainsFunc(faults, func(f aimed) bool { return f.Kind == "grow" })
	giveUp(stageLimit, func(f aimed) bool { return f.Stage != pieceStage && !grows })
	giveUp(pieceLimit, func(aimed) bool { return true })
	r.lasting.Wait()
	w.log.Info("THE FAULTS HAVE STOPPED")
	w.mu.Lock()
	r.spared, r.calm = nil, false
	w.mu.Unlock()

	if plan.Lose != "" {
		w.loseWhenSafe(plan.Lose, plan.Slowly)
	}
	w.awaitAll(w.checkHealed, w.checkPlaced)
	for _, step := range r.afterwards {
		step()
		w.awaitAll(w.checkHealed, w.checkPlaced)
	}
	stopClients()
	return w.audit(r, histories)
}

func (w *world) aim(faults []Fault) (all []aimed) {
	for _, f := range faults {
		a := aimed{Fault: f, nodes: w.resolve(f.Args[0], nil)}
		if len(f.Args) > 1 {
			a.others = w.resolve(f.Args[1], a.nodes)
		}
		all = append(all, a)
	}
	return all
}

// sparedBy returns the masters of the shards of which no node is hit, not even by way of its host.
// Their witnesses may be: a shard that loses only that must go on.
func (w *world) sparedBy(faults []aimed) []*machine {
	if w.layout.Calm > 0 {
		return nil // any master may hand over, or give slots to a new shard
	}
	var hit []*machine
	for _, f := range faults {
		if f.Kind == "copy" || f.Kind == "expect-served" {
			continue
		}
		_, mates := w.withHostMates(f.nodes)
		hit = slices.Concat(hit, mates, f.others)
	}
	return w.filter(func(m *machine) bool {
		return m.servesSlots() && !slices.ContainsFunc(hit, func(other *machine) bool { return other.shard() == m.shard() || other.isSpare() })
	})
}

func (w *world) isSpared(m *machine) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Contains(w.round.spared, m)
}

// inject begins a fault before it returns, and ends it in the background.
func (w *world) inject(r *round, f aimed) {
	w.log.Info("FAULT "+f.String(), "nodes", names(f.nodes), "others", names(f.others))
	end := kinds[f.Kind].begin(w, f)
	time.AfterFunc(f.For, func() {
		defer r.lasting.Done()
		if end != nil {
			end()
			w.log.Info("ENDED " + f.String())
		}
	})
}

func (w *world) takeStaged(r *round, match func(aimed) bool) (taken []aimed) {
	w.mu.Lock()
	defer w.mu.Unlock()
	r.staged = slices.DeleteFunc(r.staged, func(f aimed) bool {
		if match(f) {
			taken = append(taken, f)
		}
		return match(f)
	})
	return taken
}

// moveReached runs on the goroutine of a move, which so goes no further until the faults for that stage have begun.
func (w *world) moveReached(stage string) {
	w.mu.Lock()
	r, onStage := w.round, w.onStage
	w.mu.Unlock()
	if onStage != nil {
		onStage(stage)
	}
	for _, f := range w.takeStaged(r, func(f aimed) bool { return f.Stage == stage }) {
		w.inject(r, f)
	}
}

// audit reads every key once more from a cluster at rest, and checks the histories.
func (w *world) audit(r *round, histories []*history) (next []*history) {
	if slices.ContainsFunc(histories, func(h *history) bool { return h.unknown > 0 }) {
		time.Sleep(4 * timeout) // a node holds a command for so long, and may then still run it
	}
	w.awaitAll(w.checkHealed, w.checkAgreed, w.checkCopies)
	for key, h := range histories {
		read := operation{name: "GET", client: "the auditor", call: time.Now()}
		read.reply = w.mustDo(keySlot(key), "GET", h.key)
		if w.failure() != nil {
			return nil
		}
		w.fail(h.record(read, nil))
		w.fail(h.checkRefusals())
		w.fail(h.checkPipelines())
		if !r.mayGoBack {
			w.fail(h.checkOrder(r.mayForget, w.clock))
		}
		next = append(next, newHistory(h.key, read.reply))
	}
	if !r.mayGoBack {
		w.fail(r.staleLoad)
	}
	if len(r.mayForget) == 0 && !r.mayGoBack {
		w.fail(errors.Join(r.unlessExcused...))
	}
	w.checkSettings()
	w.checkBallast(len(r.mayForget) > 0 || r.mayGoBack)
	w.checkCargo(len(r.mayForget) > 0 || r.mayGoBack)
	w.checkImport(r.imported, len(r.mayForget) > 0 || r.mayGoBack)
	w.checkLibraries(r.loaded, len(r.mayForget) > 0 || r.mayGoBack)
	return next
}

// mustDo sends a command to the master of a slot, which a healed cluster has.
func (w *world) mustDo(slot int, command ...string) (reply string) {
	w.awaitAll(func() (err error) {
		for _, m := range w.machines() {
			if view := m.masterView(); view != nil && view.Slots.Has(slot) {
				reply, err = w.do(m.addr(), command...)
				return err
			}
		}
		return fmt.Errorf("slot %d has no master", slot)
	})
	return reply
}

// checkBallast checks that the ballast is whole, or if it may be missing, writes it.
func (w *world) checkBallast(mayBeMissing bool) {
	const pieces = 4
	size := w.layout.Ballast << 10 / pieces
	for piece := 1; piece <= pieces && size > 0; piece++ {
		slot := keySlot(0) + piece
		key := keyNames()[slot]
		switch {
		case w.mustDo(slot, "STRLEN", key) == fmt.Sprint(size):
		case mayBeMissing:
			w.mustDo(slot, "SET", key, strings.Repeat("b", size))
		default:
			w.fail(fmt.Errorf("%w: key %s of the ballast is missing", ErrNotLinearizable, key))
		}
	}
}
