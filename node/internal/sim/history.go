package sim

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/anishathalye/porcupine"
)

// This file checks what clients saw against promises 1 to 3. It does no I/O.

// A write of unknown outcome may land at any later time, and each multiplies the
// checker's work. A key with this many is only read from then on.
const maxUnknown = 4

// refusals are the errors that mean "not applied".
var refusals = []string{"MOVED", "TRYAGAIN", "CLUSTERDOWN", "READONLY", "LOADING", "MISCONF"}

// operation is a command on one key. A value is a unique token that ends in ';'.
type operation struct {
	name, value string // GET, SET, APPEND, or FORGET for a loss that is excused
	client      string
	call, end   time.Time // end is zero if the outcome is unknown
	reply       string
}

func (o operation) command(key string) []string {
	if o.value == "" {
		return []string{o.name, key}
	}
	return []string{o.name, key, o.value}
}

// step is the specification: the value after the operation, and the reply to it.
func (o operation) step(value string) (next, reply string) {
	switch o.name {
	case "SET", "FORGET":
		return o.value, "OK"
	case "APPEND":
		return value + o.value, strconv.Itoa(len(value) + len(o.value))
	}
	return value, value
}

// history is what all clients saw of one key in one round.
type history struct {
	key     string
	initial string

	mu         sync.Mutex
	operations []operation
	refused    map[string]error // by value
	unknown    int
	pipelines  [][]operation // those that succeeded, in the order in which they were sent
}

func newHistory(key, initial string) *history {
	return &history{key: key, initial: initial, refused: map[string]error{}}
}

// newHistories returns a history for each key of a cluster that is empty.
func newHistories() (all []*history) {
	for key := range keyCount {
		all = append(all, newHistory(keyNames()[keySlot(key)], ""))
	}
	return all
}

func (h *history) writable() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.unknown < maxUnknown
}

// written reports whether the key is known to exist.
func (h *history) written() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.initial != "" || slices.ContainsFunc(h.operations, func(o operation) bool { return o.value != "" && !o.end.IsZero() })
}

// record adds a command that has just ended. It fails on an error that no such command should get.
func (h *history) record(o operation, err error) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	switch code := codeOf(err); {
	case err == nil:
		o.end = time.Now()
		h.operations = append(h.operations, o)
	case slices.Contains(refusals, code):
		h.refused[o.value] = err
	case code != "" && code != "TIMEOUT":
		return fmt.Errorf("%w: %s was answered with %w", ErrUntruthful, o.name, err)
	case o.name != "GET":
		h.unknown++
		h.operations = append(h.operations, o)
	}
	return nil
}

// checkRefusals is called once the clients have stopped.
func (h *history) checkRefusals() error {
	for _, o := range h.operations {
		for token := range strings.SplitAfterSeq(o.reply, ";") {
			if refusal := h.refused[token]; refusal != nil && token != "" {
				return fmt.Errorf("%w: %s of key %s got %w, and was read later", ErrUntruthful, brief(token), h.key, refusal)
			}
		}
	}
	return nil
}

// checkOrder is called once the clients have stopped. The key may have been forgotten once after each time in mayForget.
func (h *history) checkOrder(mayForget []time.Time, clock func(time.Time) string) error {
	all := slices.Clone(h.operations)
	for _, since := range mayForget {
		all = append(all, operation{name: "FORGET", call: since})
	}
	var operations []porcupine.Operation
	for _, o := range all {
		end := o.end.UnixNano()
		if o.end.IsZero() {
			end = math.MaxInt64
		}
		operations = append(operations, porcupine.Operation{Input: o, Call: o.call.UnixNano(), Return: end})
	}
	model := porcupine.Model{
		Init: func() any { return h.initial },
		Step: func(state, input, _ any) (bool, any) {
			o := input.(operation)
			next, reply := o.step(state.(string))
			return o.end.IsZero() || o.reply == reply, next
		},
	}
	if porcupine.CheckOperations(model, operations) {
		return nil
	}
	_, info := porcupine.CheckOperationsVerbose(model, operations, 0)
	return fmt.Errorf("%w: key %s began as %q\n%s", ErrNotLinearizable, h.key, brief(h.initial), explain(all, info, clock))
}

// explain shows the end of the longest legal order, and the first operations that are left out of it.
func explain(all []operation, info porcupine.LinearizationInfo, clock func(time.Time) string) string {
	const shown = 5
	var longest []int
	for _, order := range info.PartialLinearizations()[0] {
		if len(order) > len(longest) {
			longest = order
		}
	}
	var legal, rest []operation
	for _, i := range longest {
		legal = append(legal, all[i])
	}
	for i, o := range all {
		if !slices.Contains(longest, i) && !o.end.IsZero() {
			rest = append(rest, o)
		}
	}
	slices.SortFunc(rest, func(a, b operation) int { return a.end.Compare(b.end) })
	var text strings.Builder
	list := func(title string, operations []operation) {
		fmt.Fprintln(&text, title)
		for _, o := range operations {
			outcome := "unknown"
			if !o.end.IsZero() {
				outcome = fmt.Sprintf("%q at %s", brief(o.reply), clock(o.end))
			}
			fmt.Fprintf(&text, "  %s %s %s via %s: %s\n", clock(o.call), o.name, brief(o.value), cmp.Or(o.client, "an excuse"), outcome)
		}
	}
	list("the longest legal order ends with:", legal[max(0, len(legal)-shown):])
	list("and cannot go on to:", rest[:min(len(rest), shown)])
	return text.String()
}

func brief(value string) string { return strings.ReplaceAll(value, "_", "") }
