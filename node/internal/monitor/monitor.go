// Package monitor streams the commands that a node runs to the callers that have sent MONITOR.
package monitor

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shoal-cache/shoal/node/internal/caller"
	"github.com/shoal-cache/shoal/node/internal/command"
	"github.com/shoal-cache/shoal/store"
)

// maxLine is the length from which a line is cut.
const maxLine = 1 << 20

// Feed knows the monitors. The zero Feed has none.
type Feed struct {
	mu       sync.Mutex                       // orders changes
	monitors atomic.Pointer[[]*caller.Caller] // nil if there are none
}

// Family returns the command.
func (f *Feed) Family() command.Family {
	const flags = command.Anytime | store.NoScript | store.Admin | store.NoMulti
	begin := func(c command.Call, args [][]byte) error {
		f.set(c.Caller(), true)
		return command.OK(c, args)
	}
	return command.Family{
		Rows:   []command.Row{command.New("monitor", 1, flags, "server", "Streams the commands that this node runs.", begin).With(command.Stateful)},
		Forget: func(c command.Call) { f.set(c.Caller(), false) },
	}
}

// Any reports whether there is a monitor.
func (f *Feed) Any() bool { return f.monitors.Load() != nil }

func (f *Feed) list() []*caller.Caller {
	if monitors := f.monitors.Load(); monitors != nil {
		return *monitors
	}
	return nil
}

func (f *Feed) set(c *caller.Caller, on bool) {
	if c.Monitoring.Swap(on) == on {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	monitors := slices.DeleteFunc(slices.Clone(f.list()), func(other *caller.Caller) bool { return other == c })
	if on {
		monitors = append(monitors, c)
	}
	if len(monitors) == 0 {
		f.monitors.Store(nil)
	} else {
		f.monitors.Store(&monitors)
	}
}

// Show tells the monitors of a command.
func (f *Feed) Show(cmd *command.Command, args [][]byte, database int, from string) {
	if !f.Any() || cmd.Spec.Flags&store.Admin != 0 {
		return
	}
	now := time.Now()
	line := fmt.Appendf(nil, "+%d.%06d [%d %s]", now.Unix(), now.Nanosecond()/1000, database, from)
	for _, arg := range cmd.Redact(args) {
		room := max(maxLine-len(line), 0)
		if line = appendQuoted(append(line, ' '), arg[:min(len(arg), room)]); len(arg) >= room {
			line = append(line, "..."...)
			break
		}
	}
	line = append(line, "\r\n"...)
	for _, c := range f.list() {
		c.Push(line, nil, 0)
	}
}

func appendQuoted(dst, text []byte) []byte {
	const special, letters = "\\\"\n\r\t\a\b", `\"nrtab`
	dst = append(dst, '"')
	for _, c := range text {
		if i := strings.IndexByte(special, c); i >= 0 {
			dst = append(dst, '\\', letters[i])
		} else if c < ' ' || c > '~' {
			dst = fmt.Appendf(dst, `\x%02x`, c)
		} else {
			dst = append(dst, c)
		}
	}
	return append(dst, '"')
}
