package server

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/shoal-cache/shoal/node/internal/latency"
	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store"
)

func latencyCommands() []Command {
	const admin = anytime | store.NoScript | store.Admin
	return []Command{
		row("monitor", 1, admin|store.NoMulti, "server", "Streams the commands that this node runs.", monitor),
		row("slowlog|get", -2, admin, "server", "Returns the latest slow commands.", slowLogGet),
		row("slowlog|len", 2, admin, "server", "Counts the slow commands kept.", slowLogLen),
		row("slowlog|reset", 2, admin, "server", "Forgets the slow commands.", slowLogReset),
		row("latency|latest", 2, admin, "server", "Returns the latest and the worst spike of each event.", latencyLatest),
		row("latency|history", 3, admin, "server", "Returns an event's spikes.", latencyHistory),
		row("latency|graph", 3, admin, "server", "Draws an event's spikes.", latencyGraph),
		row("latency|doctor", 2, admin, "server", "Sums up the spikes in words.", latencyDoctor),
		row("latency|reset", -2, admin, "server", "Forgets the spikes of some events, or of all.", latencyReset),
		row("latency|histogram", -2, admin, "server", "Says how long commands take.", latencyHistogram),
	}
}

// noteSlow records a request if it took long enough for SLOWLOG or LATENCY.
func (c *Conn) noteSlow(r *request, took time.Duration) {
	if slowest := c.server.opts.Config.Current().SlowLogSlowerThan; slowest >= 0 && took >= slowest {
		c.server.slowLog.Add(latency.Slow{
			At: time.Now(), Took: took, Args: latency.Abridge(redact(r.cmd, r.args)),
			Client: c.socket.RemoteAddr().String(), Name: c.readProfile().name,
		})
	}
	if r.cmd.spec.Flags&store.Fast != 0 {
		c.server.noteSpike("fast-command", took)
	} else {
		c.server.noteSpike("command", took)
	}
}

func (s *Server) noteSpike(event string, took time.Duration) {
	if least := s.opts.Config.Current().LatencyMonitorThreshold; least > 0 && took >= least {
		s.spikes.Add(event, time.Now(), took)
	}
}

func slowLogGet(c *Conn, args [][]byte) error {
	count, ok := int64(10), true
	if len(args) > 2 {
		count, ok = protocol.ParseInt(args[2])
	}
	switch {
	case len(args) > 3:
		return protocol.ErrSyntax
	case !ok || count < -1:
		return protocol.Error("ERR count should be greater than or equal to -1")
	case count == -1 || count > math.MaxInt32:
		count = math.MaxInt32
	}
	entries, out := c.server.slowLog.Latest(int(count)), c.Out()
	out.Array(len(entries))
	for _, e := range entries {
		out.Array(6)
		out.Int(e.ID)
		out.Int(e.At.Unix())
		out.Int(e.Took.Microseconds())
		writeList(out, e.Args)
		writeStrings(out, e.Client, e.Name)
	}
	return nil
}

func slowLogLen(c *Conn, _ [][]byte) error {
	c.Out().Int(int64(c.server.slowLog.Len()))
	return nil
}

func slowLogReset(c *Conn, args [][]byte) error {
	c.server.slowLog.Clear()
	return replyOK(c, args)
}

func latencyLatest(c *Conn, _ [][]byte) error {
	histories, out := c.server.spikes.All(), c.Out()
	out.Array(len(histories))
	for _, h := range histories {
		last := h.Samples[len(h.Samples)-1]
		out.Array(4)
		writeInt(out, h.Event, last.Unix)
		out.Int(last.Millis)
		out.Int(h.Worst)
	}
	return nil
}

func latencyHistory(c *Conn, args [][]byte) error {
	h, _ := c.server.spikes.Of(string(args[2]))
	c.Out().Array(len(h.Samples))
	for _, sample := range h.Samples {
		c.Out().Array(2)
		c.Out().Int(sample.Unix)
		c.Out().Int(sample.Millis)
	}
	return nil
}

func latencyGraph(c *Conn, args [][]byte) error {
	h, found := c.server.spikes.Of(string(args[2]))
	if !found {
		return protocol.Error(fmt.Sprintf("ERR No samples available for event '%.128s'", args[2]))
	}
	c.Out().Verbatim(h.Graph(time.Now()))
	return nil
}

func latencyDoctor(c *Conn, _ [][]byte) error {
	var report strings.Builder
	for _, h := range c.server.spikes.All() {
		report.WriteString(h.Summary(time.Now()))
	}
	switch least := c.server.opts.Config.Current().LatencyMonitorThreshold; {
	case least == 0:
		report.WriteString("Spikes are not being recorded. CONFIG SET latency-monitor-threshold MILLISECONDS turns that on.\n")
	case report.Len() == 0:
		fmt.Fprintf(&report, "Nothing has taken %v or more.\n", least)
	default:
		report.WriteString("SLOWLOG GET names the slow commands. If fast ones are among them, the node is short of CPU or waits for a script.\n")
	}
	c.Out().Verbatim(report.String())
	return nil
}

func latencyReset(c *Conn, args [][]byte) error {
	c.Out().Int(int64(c.server.spikes.Clear(texts(args[2:]))))
	return nil
}

func (cmd *command) distribution() (d latency.Distribution) {
	for i := range cmd.counters {
		d.Include(cmd.counters[i].times.Load())
	}
	return d
}

func latencyHistogram(c *Conn, args [][]byte) error {
	body, commands := protocol.Writer{Resp3: c.Out().Resp3}, 0
	for _, cmd := range c.server.commands.rows {
		container, _, _ := strings.Cut(cmd.spec.Name, "|")
		asked := len(args) == 2 || slices.ContainsFunc(args[2:], func(arg []byte) bool { return is(arg, cmd.spec.Name) || is(arg, container) })
		if d := cmd.distribution(); asked && d.Count > 0 {
			commands++
			body.BulkString(cmd.spec.Name)
			body.Map(2)
			writeInt(&body, "calls", d.Count)
			body.BulkString("histogram_usec")
			steps := d.Steps()
			body.Map(len(steps))
			for _, step := range steps {
				body.Int(step.Micros)
				body.Int(step.Count)
			}
		}
	}
	c.Out().Map(commands)
	c.Out().Buf = append(c.Out().Buf, body.Buf...)
	return nil
}

func (s *Server) infoLatency(i *Info) {
	for _, cmd := range s.commands.rows {
		if d := cmd.distribution(); d.Count > 0 {
			micros := func(p float64) float64 { return float64(d.Percentile(p)) / float64(time.Microsecond) }
			i.Text("latency_percentiles_usec_"+cmd.spec.Name, fmt.Sprintf("p50=%.3f,p99=%.3f,p99.9=%.3f", micros(50), micros(99), micros(99.9)))
		}
	}
}
