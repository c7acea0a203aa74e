// Package slowlog records slow commands and other spikes, and holds SLOWLOG and LATENCY.
package slowlog

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/shoal-cache/shoal/node/internal/caller"
	"github.com/shoal-cache/shoal/node/internal/command"
	"github.com/shoal-cache/shoal/node/internal/config"
	"github.com/shoal-cache/shoal/node/internal/latency"
	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store"
)

// Recorder is safe for concurrent use.
type Recorder struct {
	config   *config.Live
	commands *command.Table
	slowLog  latency.SlowLog
	spikes   latency.Spikes
}

// New returns a Recorder that follows the settings.
func New(live *config.Live, commands *command.Table) *Recorder {
	r := &Recorder{config: live, commands: commands}
	live.OnChange(func(cfg *config.Config) { r.slowLog.SetLimit(cfg.SlowLogMaxLen) })
	return r
}

// Family returns the commands.
func (r *Recorder) Family() command.Family {
	const admin = command.Anytime | store.NoScript | store.Admin
	return command.Family{Rows: []command.Row{
		command.New("slowlog|get", -2, admin, "server", "Returns the latest slow commands.", r.slowLogGet),
		command.New("slowlog|len", 2, admin, "server", "Counts the slow commands kept.", r.slowLogLen),
		command.New("slowlog|reset", 2, admin, "server", "Forgets the slow commands.", r.slowLogReset),
		command.New("latency|latest", 2, admin, "server", "Returns the latest and the worst spike of each event.", r.latencyLatest),
		command.New("latency|history", 3, admin, "server", "Returns an event's spikes.", r.latencyHistory),
		command.New("latency|graph", 3, admin, "server", "Draws an event's spikes.", r.latencyGraph),
		command.New("latency|doctor", 2, admin, "server", "Sums up the spikes in words.", r.latencyDoctor),
		command.New("latency|reset", -2, admin, "server", "Forgets the spikes of some events, or of all.", r.latencyReset),
		command.New("latency|histogram", -2, admin, "server", "Says how long commands take.", r.latencyHistogram),
	}}
}

// NoteSlow records a request if it took long enough for SLOWLOG or LATENCY.
func (r *Recorder) NoteSlow(by *caller.Caller, cmd *command.Command, args [][]byte, took time.Duration) {
	if slowest := r.config.Current().SlowLogSlowerThan; slowest >= 0 && took >= slowest {
		r.slowLog.Add(latency.Slow{
			At: time.Now(), Took: took, Args: latency.Abridge(cmd.Redact(args)),
			Client: by.RemoteAddr().String(), Name: by.Profile().Name,
		})
	}
	if cmd.Spec.Flags&store.Fast != 0 {
		r.NoteSpike("fast-command", took)
	} else {
		r.NoteSpike("command", took)
	}
}

// NoteSpike records an event if it took long enough for LATENCY.
func (r *Recorder) NoteSpike(event string, took time.Duration) {
	if least := r.config.Current().LatencyMonitorThreshold; least > 0 && took >= least {
		r.spikes.Add(event, time.Now(), took)
	}
}

func (r *Recorder) slowLogGet(c command.Call, args [][]byte) error {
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
	entries, out := r.slowLog.Latest(int(count)), c.Out()
	out.Array(len(entries))
	for _, e := range entries {
		out.Array(6)
		out.Int(e.ID)
		out.Int(e.At.Unix())
		out.Int(e.Took.Microseconds())
		command.WriteList(out, e.Args)
		command.WriteStrings(out, e.Client, e.Name)
	}
	return nil
}

func (r *Recorder) slowLogLen(c command.Call, _ [][]byte) error {
	c.Out().Int(int64(r.slowLog.Len()))
	return nil
}

func (r *Recorder) slowLogReset(c command.Call, args [][]byte) error {
	r.slowLog.Clear()
	return command.OK(c, args)
}

func (r *Recorder) latencyLatest(c command.Call, _ [][]byte) error {
	histories, out := r.spikes.All(), c.Out()
	out.Array(len(histories))
	for _, h := range histories {
		last := h.Samples[len(h.Samples)-1]
		out.Array(4)
		command.WriteInt(out, h.Event, last.Unix)
		out.Int(last.Millis)
		out.Int(h.Worst)
	}
	return nil
}

func (r *Recorder) latencyHistory(c command.Call, args [][]byte) error {
	h, _ := r.spikes.Of(string(args[2]))
	c.Out().Array(len(h.Samples))
	for _, sample := range h.Samples {
		c.Out().Array(2)
		c.Out().Int(sample.Unix)
		c.Out().Int(sample.Millis)
	}
	return nil
}

func (r *Recorder) latencyGraph(c command.Call, args [][]byte) error {
	h, found := r.spikes.Of(string(args[2]))
	if !found {
		return protocol.Error(fmt.Sprintf("ERR No samples available for event '%.128s'", args[2]))
	}
	c.Out().Verbatim(h.Graph(time.Now()))
	return nil
}

func (r *Recorder) latencyDoctor(c command.Call, _ [][]byte) error {
	var report strings.Builder
	for _, h := range r.spikes.All() {
		report.WriteString(h.Summary(time.Now()))
	}
	switch least := r.config.Current().LatencyMonitorThreshold; {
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

func (r *Recorder) latencyReset(c command.Call, args [][]byte) error {
	c.Out().Int(int64(r.spikes.Clear(command.Texts(args[2:]))))
	return nil
}

func (r *Recorder) latencyHistogram(c command.Call, args [][]byte) error {
	body, commands := protocol.Writer{Resp3: c.Out().Resp3}, 0
	for _, cmd := range r.commands.All() {
		container, _, _ := strings.Cut(cmd.Spec.Name, "|")
		asked := len(args) == 2 || slices.ContainsFunc(args[2:], func(arg []byte) bool { return command.Is(arg, cmd.Spec.Name) || command.Is(arg, container) })
		if d := cmd.Distribution(); asked && d.Count > 0 {
			commands++
			body.BulkString(cmd.Spec.Name)
			body.Map(2)
			command.WriteInt(&body, "calls", d.Count)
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
