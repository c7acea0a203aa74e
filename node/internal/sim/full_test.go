package sim

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

// These scenarios move slots of A to B, which is at its maxmemory.
const (
	fullLimit    = 256 << 10
	fullValue    = 2000
	arrivingKeys = 60 // about half of what B can hold
)

// smallPieces makes a batch of about ten keys.
var smallPieces = Layout{Masters: 3, Replicas: 1, Hosts: 3, Disk: "memory", Latency: 50, Piece: 4000}

func keyIn(slot, n int) string { return "{" + keyNames()[slot] + "}" + strconv.Itoa(n) }

// fillUp gives the nodes of B a limit and a policy, and as many keys as they take.
func (w *world) fillUp(policy string) (b *machine) {
	b = w.ownerOf(slotOfB)
	for _, m := range append(w.follower(b, false), b) {
		_, err := w.do(m.addr(), "CONFIG", "SET", "maxmemory", strconv.Itoa(fullLimit), "maxmemory-policy", policy)
		w.fail(err)
	}
	for n := range fullLimit / fullValue {
		if _, err := w.do(b.addr(), "SET", keyIn(slotOfB+n, 0), strings.Repeat("b", fullValue)); codeOf(err) != "OOM" {
			w.fail(err)
		}
	}
	return b
}

// stock spreads the arrivingKeys over some slots of A.
func (w *world) stock(slotCount int) {
	for n := range arrivingKeys {
		w.mustDo(slotOfA+n%slotCount, "SET", keyIn(slotOfA+n%slotCount, n), strings.Repeat("a", fullValue))
	}
}

func TestSlotsMoveIntoAFullCache(t *testing.T) {
	for _, c := range []struct {
		slots  int
		killAt string // the stage at which B's master dies
	}{{1, ""}, {1, "copied"}, {arrivingKeys, ""}, {arrivingKeys, "deciding"}} {
		t.Run(fmt.Sprint(c.slots, " slots ", c.killAt), func(t *testing.T) {
			scenario(t, smallPieces, func(w *world) {
				w.stock(c.slots)
				b, last := w.fillUp("allkeys-lru"), slotOfA+c.slots-1
				// B has made room by the time that a batch is copied, with no tick of Maintain in between.
				w.watchStages(func(stage string) {
					if stage == "copied" {
						assert.Less(t, b.running().probe.Store.Stats().UsedMemory, int64(fullLimit))
					}
				})
				if order := func() { b.importRanges(slotOfA, last) }; c.killAt == "" {
					order()
				} else {
					resume := w.holdMoveAt(c.killAt, order)
					b.kill()
					resume()
					b.release()
				}
				w.awaitAll(func() error {
					if owner := w.masterOfSlot(last); owner == nil || owner != w.masterOfSlot(slotOfB) {
						return fmt.Errorf("slot %d has not arrived", last)
					}
					return nil
				}, w.checkHealed, w.checkAgreed, w.checkCopies)

				stats := w.ownerOf(last).running().probe.Store.Stats()
				assert.Less(t, stats.UsedMemory, int64(fullLimit))
				arrived := 0
				for n := range arrivingKeys {
					if w.mustDo(slotOfA+n%c.slots, "GET", keyIn(slotOfA+n%c.slots, n)) == strings.Repeat("a", fullValue) {
						arrived++
					}
				}
				assert.Greater(t, arrived, arrivingKeys/2, "older keys went first")
			})
		})
	}
}

func TestAFullCacheThatMayNotEvictRefusesSlots(t *testing.T) {
	for _, policy := range []string{"noeviction", "volatile-lru"} {
		t.Run(policy, func(t *testing.T) {
			scenario(t, smallPieces, func(w *world) {
				w.stock(arrivingKeys)
				a, b := w.ownerOf(slotOfA), w.fillUp(policy)
				first, last := strconv.Itoa(slotOfA), strconv.Itoa(slotOfA+arrivingKeys)
				for _, command := range [][]string{
					{"CLUSTER", "MIGRATION", "FITS", a.admin("MIGRATION WEIGH", first, last)},
					{"CLUSTER", "MIGRATION", "IMPORT", first, last},
					{"CLUSTER", "SETSLOT", first, "NODE", b.id()},
				} {
					_, err := w.do(b.addr(), command...)
					assert.ErrorContains(t, err, "no room", command)
				}
				assert.Same(t, a, w.ownerOf(slotOfA))
				assert.Zero(t, b.running().probe.Store.Stats().Evicted)
				b.fetch(slotOfA - 1) // an empty slot needs no room
			})
		})
	}
}
