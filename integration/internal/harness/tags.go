package harness

import (
	"strconv"
	"sync"
)

var tagsBySlot = sync.OnceValue(func() []string {
	tags := make([]string, SlotCount)
	for i, missing := 0, SlotCount; missing > 0; i++ {
		if tag := "{" + strconv.Itoa(i) + "}"; tags[Slot(tag)] == "" {
			tags[Slot(tag)] = tag
			missing--
		}
	}
	return tags
})

// TagIn returns a hash tag, such as "{7}", that puts a key in a slot.
func TagIn(slot int) string { return tagsBySlot()[slot] }
