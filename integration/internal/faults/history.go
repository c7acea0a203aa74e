package faults

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/shoal-cache/shoal/integration/internal/harness"
)

const (
	// A write of unknown outcome may land at any later time, and each multiplies the
	// checker's work. A key with this many is only read from then on.
	maxUnknown   = 4
	checkTimeout = time.Minute
	never        = math.MaxInt64
)

// The ways in which a history can break a promise.
var (
	ErrNotLinearizable = errors.New("the history is not linearizable")
	ErrRefusedApplied  = errors.New("a refused write was applied")
)

var epoch = time.Now()

func now() int64 { return int64(time.Since(epoch)) }

type request struct {
	name  string
	token string // what SET or APPEND writes: unique, and ending in ';'
}

func (r request) args(key string) []string {
	if r.token == "" {
		return []string{r.name, key}
	}
	return []string{r.name, key, r.token}
}

type operation struct {
	request
	client    int
	call, end int64  // end is never if the outcome is unknown
	reply     string // "" for a missing key
}

// step is the specification: the value after the operation, and the reply to it.
func (o operation) step(value string) (next, reply string) {
	switch o.name {
	case "SET":
		return o.token, "OK"
	case "APPEND":
		return value + o.token, strconv.Itoa(len(value) + len(o.token))
	case "INCR":
		n, _ := strconv.Atoi(value) // a missing key counts as 0
		return strconv.Itoa(n + 1), strconv.Itoa(n + 1)
	}
	return value, value
}

func (o operation) String() string {
	clock := func(at int64) string { return epoch.Add(time.Duration(at)).Format("15:04:05.000000") }
	if o.end == never {
		return fmt.Sprintf("%s client %d: %s %s -> unknown", clock(o.call), o.client, o.name, o.token)
	}
	return fmt.Sprintf("%s client %d: %s %s -> %q at %s", clock(o.call), o.client, o.name, o.token, o.reply, clock(o.end))
}

var model = porcupine.Model{
	Init: func() any { return "" },
	Step: func(state, input, _ any) (bool, any) {
		o := input.(operation)
		next, reply := o.step(state.(string))
		return o.end == never || o.reply == reply, next
	},
}

// history is what all clients saw of one key.
type history struct {
	key     string
	counter bool // takes INCR, not SET and APPEND
	checked bool
	final   string // the value when last checked

	mu                              sync.Mutex
	operations                      []operation
	lastRead                        map[int]int      // index in operations, by client
	refused                         map[string]error // by token
	strange                         error            // a reply that none of these commands should get
	acknowledged, refusals, unknown int
}

func newHistory(key string, counter bool) *history {
	return &history{key: key, counter: counter, lastRead: map[int]int{}, refused: map[string]error{}}
}

func (h *history) writable() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.unknown < maxUnknown
}

// record adds the outcome of a command that has just ended. A refused write stays out of
// the operations, so any effect of it makes them illegal.
func (h *history) record(client int, r request, call int64, reply harness.Reply, err error) {
	o := operation{request: r, client: client, call: call, end: now(), reply: reply.Str}
	h.mu.Lock()
	defer h.mu.Unlock()
	switch code := harness.Code(err); {
	case harness.Refused(err):
		h.refusals++
		if r.token != "" {
			h.refused[r.token] = err
		}
	case code != "" && code != "TIMEOUT":
		h.strange = fmt.Errorf("%s was answered with %w", r.name, err)
	case err == nil && r.name == "GET":
		h.acknowledged++
		h.addRead(o)
	case err == nil:
		h.acknowledged++
		h.operations = append(h.operations, o)
	case r.name != "GET":
		h.unknown++
		o.end = never
		h.operations = append(h.operations, o)
	}
}

// addRead keeps only the last of a client's equal, overlapping reads. That is the one
// most likely to be stale, and the checker would try the others in every order.
func (h *history) addRead(o operation) {
	if i, ok := h.lastRead[o.client]; ok && h.operations[i].reply == o.reply && h.operations[i].end > o.call {
		h.operations[i] = o
		return
	}
	h.lastRead[o.client] = len(h.operations)
	h.operations = append(h.operations, o)
}

// check is called once the clients have stopped.
func (h *history) check() error {
	if h.strange != nil {
		return h.strange
	}
	operations := make([]porcupine.Operation, len(h.operations))
	for i, o := range h.operations {
		operations[i] = porcupine.Operation{ClientId: o.client, Input: o, Call: o.call, Return: o.end}
		for token := range strings.SplitAfterSeq(o.reply, ";") {
			if refusal, ok := h.refused[token]; ok {
				return fmt.Errorf("%w: %s got %w, and yet\n%v", ErrRefusedApplied, token, refusal, o)
			}
		}
	}
	switch result, info := porcupine.CheckOperationsVerbose(model, operations, checkTimeout); result {
	case porcupine.Illegal:
		return fmt.Errorf("%w\n%s", ErrNotLinearizable, h.explain(info))
	case porcupine.Unknown:
		return fmt.Errorf("the checker did not finish in %v\n%s", checkTimeout, h.explain(info))
	}
	return nil
}

// explain shows the end of the longest legal order, and the first operations left out of it.
func (h *history) explain(info porcupine.LinearizationInfo) string {
	const shown = 8
	var longest []int
	for _, order := range info.PartialLinearizations()[0] {
		if len(order) > len(longest) {
			longest = order
		}
	}
	var text strings.Builder
	fmt.Fprintln(&text, "the longest legal order ends with:")
	for _, i := range longest[max(0, len(longest)-shown):] {
		fmt.Fprintln(&text, " ", h.operations[i])
	}
	var rest []operation
	for i, o := range h.operations {
		if !slices.Contains(longest, i) {
			rest = append(rest, o)
		}
	}
	slices.SortFunc(rest, func(a, b operation) int { return cmp.Compare(a.end, b.end) })
	fmt.Fprintln(&text, "and cannot go on to:")
	for _, o := range rest[:min(len(rest), shown)] {
		fmt.Fprintln(&text, " ", o)
	}
	return text.String()
}
