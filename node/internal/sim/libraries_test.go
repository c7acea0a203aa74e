package sim

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestNewShardGetsTheLibrariesWithItsFirstSlot(t *testing.T) {
	for route, move := range map[string]func(source, target *machine){
		"import": func(_, target *machine) { target.importRanges(slotOfA, slotOfA) },
		"setslot at the source": func(source, target *machine) {
			source.world.background.Go(func() { source.admin("SETSLOT", slotOfA, "NODE", target.id()) })
		},
		"setslot at the target": func(_, target *machine) {
			target.world.background.Go(func() { target.admin("SETSLOT", slotOfA, "NODE", target.id()) })
		},
	} {
		t.Run(route, func(t *testing.T) {
			layout := threeDurableHosts
			layout.Spares = 1
			scenario(t, layout, func(w *world) {
				source, target := w.ownerOf(slotOfA), w.filter((*machine).isSpare)[0]
				w.fail(target.loadLibrary("own"))
				resume := w.holdMoveAt("copied", func() { move(source, target) })
				w.fail(source.loadLibrary("late"))
				resume()
				target.awaitSlot(slotOfA)
				target.kill()
				target.release()
				for _, name := range []string{commonLibrary, "late", "own"} {
					assert.True(t, w.hasLibrary(slotOfA, name), name)
				}

				w.mustDo(slotOfA, "FUNCTION", "DELETE", "late")
				target.fetch(slotOfA + 1)
				assert.False(t, w.hasLibrary(slotOfA, "late"), "a later move must not bring it back")
			})
		})
	}
}

func TestScriptWithNoKeyWaitsForFrozenSlots(t *testing.T) {
	const countKeys = "return #redis.call('KEYS', '*')"
	scenario(t, threeLoneMasters, func(w *world) {
		w.setIn(slotOfA, "moves")
		w.setIn(slotOfA+1, "stays")
		source, target := w.ownerOf(slotOfA), w.ownerOf(slotOfB)
		resume := w.holdMoveAt("frozen", func() { target.importRanges(slotOfA, slotOfA) })
		_, err := w.do(source.addr(), "EVAL", countKeys, "0")
		assert.Equal(t, "TRYAGAIN", codeOf(err), "it would have passed over a key that may yet stay")
		assert.Equal(t, "1", w.mustDo(slotOfA+1, "EVAL", "return 1", "1", keyNames()[slotOfA+1]))
		resume()
		target.awaitSlot(slotOfA)

		resume = w.holdMoveAt("frozen", func() { target.importRanges(slotOfA+1, slotOfA+1) })
		time.AfterFunc(timeout, resume)
		count, err := w.do(source.addr(), "EVAL", countKeys, "0")
		assert.NoError(t, err)
		assert.Equal(t, "0", count)
		assert.Equal(t, target, w.masterOfSlot(slotOfA+1), "it was held until the slot had left")
	})
}

// The source has sent its last news, so the new shard can get the library only from the entry node.
func TestLoadByProxyReachesAShardThatIsGettingItsFirstSlot(t *testing.T) {
	layout := threeLoneMasters
	layout.Spares = 1
	scenario(t, layout, func(w *world) {
		entry, target := w.ownerOf(slotOfB), w.filter((*machine).isSpare)[0]
		resume := w.holdMoveAt("deciding", func() { target.importRanges(slotOfA, slotOfA) })
		time.AfterFunc(timeout, resume)
		_, err := w.do(entry.proxyAddr(), loadCommand("late")...)
		assert.NoError(t, err)
		target.awaitSlot(slotOfA)
		assert.True(t, w.hasLibrary(slotOfA, "late"))
	})
}
