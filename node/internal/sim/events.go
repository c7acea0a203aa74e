package sim

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/shoal-cache/shoal/node/internal/events"
)

// agreedEvents returns the event log, once every node that runs gives the same.
func (w *world) agreedEvents() (log []events.Entry) {
	w.awaitAll(func() error {
		var agreed string
		for _, m := range w.filter(func(m *machine) bool { return m.running() != nil }) {
			text, err := w.do(m.addr(), "CLUSTER", "EVENTS")
			if err != nil {
				return err
			}
			if agreed != "" && text != agreed {
				return fmt.Errorf("%s has other events than another node", m.name)
			}
			agreed = text
		}
		return json.Unmarshal([]byte(agreed), &log)
	})
	return log
}

// checkEvents checks that the nodes of a healed cluster agree on its past, and that keys are lost in it only if some may have been.
func (w *world) checkEvents(mayHaveLost bool) {
	if w.failure() != nil {
		return
	}
	log := w.agreedEvents()
	i := slices.IndexFunc(log, func(e events.Entry) bool { return e.Kind == events.DataLost && strings.Contains(e.Detail, "are lost") })
	if i >= 0 && !mayHaveLost {
		w.fail(fmt.Errorf("%w: %v", ErrFalseEvent, log[i]))
	}
}
