package stats

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/shoal-cache/shoal/node/internal/command"
)

// Family has no commands, but shows and resets the counters.
func (s *Counters) Family() command.Family {
	return command.Family{
		Info: []command.Section{
			{Title: "Stats", Write: s.infoStats}, {Title: "CPU", Write: infoCPU}, {Title: "Commandstats", Write: s.infoCommands},
			{Title: "Errorstats", Write: s.infoErrors}, {Title: "Latencystats", Write: s.infoLatency},
		},
		ResetStats: s.reset,
	}
}

func (s *Counters) infoStats(i *command.Info) {
	sum := s.totals(time.Now())
	commands, in, out := s.rates()
	_, errorReplies := s.errors()
	i.Int("total_connections_received", s.AcceptedConns.Load())
	i.Int("total_commands_processed", sum.commands)
	i.Int("instantaneous_ops_per_sec", int64(commands))
	i.Int("total_net_input_bytes", sum.bytesIn)
	i.Int("total_net_output_bytes", sum.bytesOut)
	i.Text("instantaneous_input_kbps", fmt.Sprintf("%.2f", in/1024))
	i.Text("instantaneous_output_kbps", fmt.Sprintf("%.2f", out/1024))
	i.Int("rejected_connections", s.RejectedConns.Load())
	i.Int("evicted_clients", s.EvictedClients.Load())
	i.Int("total_error_replies", errorReplies)
	i.Int("client_query_buffer_limit_disconnections", s.QueryLimitCloses.Load())
	i.Int("client_output_buffer_limit_disconnections", s.OutputLimitCloses.Load())
}

func (s *Counters) infoCommands(i *command.Info) {
	for _, cmd := range s.Commands.All() {
		if t := cmd.Totals(); t != (command.Totals{}) {
			i.Text("cmdstat_"+cmd.Spec.Name, fmt.Sprintf("calls=%d,usec=%d,usec_per_call=%.2f,rejected_calls=%d,failed_calls=%d",
				t.Calls, t.Nanos/1e3, float64(t.Nanos)/1e3/float64(max(t.Calls, 1)), t.Rejected, t.Failed))
		}
	}
}

func (s *Counters) infoErrors(i *command.Info) {
	counts, _ := s.errors()
	for _, code := range slices.Sorted(maps.Keys(counts)) {
		i.Text("errorstat_"+strings.ReplaceAll(code, ":", "_"), fmt.Sprintf("count=%d", counts[code]))
	}
}

func (s *Counters) infoLatency(i *command.Info) {
	for _, cmd := range s.Commands.All() {
		if d := cmd.Distribution(); d.Count > 0 {
			micros := func(p float64) float64 { return float64(d.Percentile(p)) / float64(time.Microsecond) }
			i.Text("latency_percentiles_usec_"+cmd.Spec.Name, fmt.Sprintf("p50=%.3f,p99=%.3f,p99.9=%.3f", micros(50), micros(99), micros(99.9)))
		}
	}
}

// CPUTime returns the processor time that the process has used.
func CPUTime() (user, system time.Duration) {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // it fails only for bad arguments
	return time.Duration(usage.Utime.Nano()), time.Duration(usage.Stime.Nano())
}

func infoCPU(i *command.Info) {
	user, system := CPUTime()
	i.Text("used_cpu_sys", fmt.Sprintf("%.6f", system.Seconds()))
	i.Text("used_cpu_user", fmt.Sprintf("%.6f", user.Seconds()))
}
