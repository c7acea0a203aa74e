package server

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shoal-cache/shoal/node/internal/config"
	"github.com/shoal-cache/shoal/store"
)

// maxMonitorLine is the length from which a line of MONITOR is cut.
const maxMonitorLine = 1 << 20

// monitors are the clients that watch every command.
type monitors struct {
	mu    sync.Mutex              // orders changes
	conns atomic.Pointer[[]*Conn] // nil if there are none
}

func (m *monitors) any() bool { return m.conns.Load() != nil }

func (m *monitors) list() []*Conn {
	if conns := m.conns.Load(); conns != nil {
		return *conns
	}
	return nil
}

func (m *monitors) set(c *Conn, on bool) {
	if c.monitoring.Swap(on) == on {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	conns := slices.DeleteFunc(slices.Clone(m.list()), func(other *Conn) bool { return other == c })
	if on {
		conns = append(conns, c)
	}
	if len(conns) == 0 {
		m.conns.Store(nil)
	} else {
		m.conns.Store(&conns)
	}
}

func monitor(c *Conn, args [][]byte) error {
	c.server.monitors.set(c, true)
	return replyOK(c, args)
}

// announce shows the monitors a request that is about to run for the first time. A
// monitor's own are left out, since their lines would mix with their replies.
func (c *Conn) announce(r *request) {
	if c.server.monitors.any() && c.parked == nil && !c.monitoring.Load() {
		c.server.monitors.show(r.cmd, r.args, c.socket.RemoteAddr().String())
	}
}

func (m *monitors) show(cmd *command, args [][]byte, from string) {
	if !m.any() || cmd.spec.Flags&store.Admin != 0 {
		return
	}
	now := time.Now()
	line := fmt.Appendf(nil, "+%d.%06d [0 %s]", now.Unix(), now.Nanosecond()/1000, from)
	for _, arg := range redact(cmd, args) {
		room := max(maxMonitorLine-len(line), 0)
		if line = appendQuoted(append(line, ' '), arg[:min(len(arg), room)]); len(arg) >= room {
			line = append(line, "..."...)
			break
		}
	}
	line = append(line, "\r\n"...)
	for _, c := range m.list() {
		c.outbox.push(line, nil, 0)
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

// redact returns a command's arguments without the secrets among them.
func redact(cmd *command, args [][]byte) [][]byte {
	var secret func(i int) bool
	switch cmd.spec.Name {
	case "auth":
		secret = func(i int) bool { return i >= 1 }
	case "acl|setuser":
		secret = func(i int) bool { return i >= 2 }
	case "acl|dryrun":
		secret = func(i int) bool { return i >= 4 }
	case "config|set":
		secret = func(i int) bool { return i >= 3 && i%2 == 1 && config.IsSecret(string(args[i-1])) }
	case "hello", "migrate":
		login := func(i int) bool { return i >= 1 && (is(args[i], "auth") || is(args[i], "auth2")) }
		secret = func(i int) bool { return login(i-1) || login(i-2) }
	default:
		return args
	}
	shown := slices.Clone(args)
	for i := range shown {
		if secret(i) {
			shown[i] = []byte("(redacted)")
		}
	}
	return shown
}
