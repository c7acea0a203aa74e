package server

import (
	"crypto/rand"
	"encoding/hex"
	"fmt"
	"maps"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/shoal-cache/shoal/node/internal/acl"
)

// Info collects the lines of a reply to INFO.
type Info struct{ text strings.Builder }

var oneLine = strings.NewReplacer("\r", " ", "\n", " ")

// Text adds a field.
func (i *Info) Text(name, value string) {
	i.text.WriteString(oneLine.Replace(name+":"+value) + "\r\n")
}

// Int adds a field that is a count.
func (i *Info) Int(name string, value int64) { i.Text(name, strconv.FormatInt(value, 10)) }

// Bool adds a field that is 1 or 0.
func (i *Info) Bool(name string, value bool) {
	if value {
		i.Int(name, 1)
	} else {
		i.Int(name, 0)
	}
}

type infoSection struct {
	title   string
	writers []func(*Info)
}

// AddInfo adds fields to the section of INFO with the given title, such as
// "Replication", which it makes if need be. It must be called before Serve. write
// runs outside the gate.
func (s *Server) AddInfo(title string, write func(*Info)) {
	i := slices.IndexFunc(s.info, func(section infoSection) bool { return section.title == title })
	if i < 0 {
		i, s.info = len(s.info), append(s.info, infoSection{title: title})
	}
	s.info[i].writers = append(s.info[i].writers, write)
}

func (s *Server) addInfoSections() {
	var runID [20]byte
	rand.Read(runID[:])
	s.AddInfo("Server", func(i *Info) { s.infoServer(i, hex.EncodeToString(runID[:])) })
	s.AddInfo("Clients", s.infoClients)
	s.AddInfo("Memory", s.infoClientMemory)
	s.AddInfo("Persistence", func(i *Info) {
		// Clients wait while this is 1, though a node that is loading still redirects.
		i.Bool("loading", false)
		i.Bool("aof_enabled", s.opts.Config.Current().AppendOnly)
	})
	s.AddInfo("Stats", s.infoStats)
	s.AddInfo("Stats", s.infoTracking)
	s.info = append(s.info, infoSection{title: "Replication"})
	s.AddInfo("CPU", infoCPU)
	s.AddInfo("Hotkeys", s.infoHotKeys)
	s.AddInfo("Leases", s.infoLeases)
	s.AddInfo("Commandstats", s.infoCommands)
	s.AddInfo("Errorstats", s.infoErrors)
	s.AddInfo("Latencystats", s.infoLatency)
	s.AddInfo("Cluster", func(i *Info) { i.Bool("cluster_enabled", s.opts.Config.Current().ClusterEnabled) })
	s.AddInfo("Keyspace", s.infoKeyspace)
}

func info(c *Conn, args [][]byte) error {
	c.Out().Verbatim(c.server.InfoText(texts(args[1:])...))
	return nil
}

// InfoText returns what INFO says, given the same arguments.
func (s *Server) InfoText(sections ...string) string {
	asked := func(word string) bool {
		return slices.ContainsFunc(sections, func(section string) bool { return strings.EqualFold(section, word) })
	}
	all, usual := asked("all") || asked("everything"), len(sections) == 0 || asked("default")
	var report Info
	for _, section := range s.info {
		if name := strings.ToLower(section.title); !all && !asked(name) && (!usual || name == "commandstats" || name == "latencystats") {
			continue
		}
		if report.text.Len() > 0 {
			report.text.WriteString("\r\n")
		}
		report.text.WriteString("# " + section.title + "\r\n")
		for _, write := range section.writers {
			write(&report)
		}
	}
	return report.text.String()
}

// Version names this build of Shoal, as the Go toolchain stamped it.
func Version() string {
	if build, ok := debug.ReadBuildInfo(); ok {
		for _, module := range append(build.Deps, &build.Main) {
			if module.Path == "github.com/shoal-cache/shoal" && strings.HasPrefix(module.Version, "v") {
				return module.Version
			}
		}
	}
	return "devel"
}

func (s *Server) infoServer(i *Info, runID string) {
	uptime := time.Since(s.started)
	i.Text("redis_version", dialect)
	i.Text("server_name", "shoal")
	i.Text("shoal_version", Version())
	i.Text("redis_mode", s.mode())
	i.Text("os", runtime.GOOS+" "+runtime.GOARCH)
	i.Int("arch_bits", strconv.IntSize)
	i.Text("go_version", runtime.Version())
	i.Int("process_id", int64(os.Getpid()))
	i.Text("run_id", runID)
	i.Int("tcp_port", int64(s.opts.Config.Current().ClientPort()))
	i.Int("server_time_usec", time.Now().UnixMicro())
	i.Int("uptime_in_seconds", int64(uptime/time.Second))
	i.Int("uptime_in_days", int64(uptime/(24*time.Hour)))
	i.Text("config_file", s.opts.Config.Current().File)
}

func (s *Server) infoClients(i *Info) {
	clients := s.clients()
	i.Int("connected_clients", int64(len(clients)))
	i.Int("maxclients", int64(s.opts.Config.Current().MaxClients))
	i.Int("blocked_clients", count(clients, (*Conn).blocked))
	i.Int("tracking_clients", s.tracking.Stats().Clients)
	i.Int("total_blocking_keys", int64(s.lot.Keys()))
}

func (s *Server) infoClientMemory(i *Info) {
	var total int64
	now := time.Now()
	for _, c := range s.allConns() {
		total += c.holding(now).total
	}
	i.Int("mem_clients_normal", total)
}

func count(conns []*Conn, match func(*Conn) bool) (n int64) {
	for _, c := range conns {
		if match(c) {
			n++
		}
	}
	return n
}

func (s *Server) infoStats(i *Info) {
	sum, data := s.stats.totals(time.Now(), s.commands.rows), s.opts.Store.Stats()
	commands, in, out := s.stats.rates()
	_, errorReplies := s.stats.errors()
	i.Int("total_connections_received", s.stats.acceptedConns.Load())
	i.Int("total_commands_processed", sum.commands)
	i.Int("instantaneous_ops_per_sec", int64(commands))
	i.Int("total_net_input_bytes", sum.bytesIn)
	i.Int("total_net_output_bytes", sum.bytesOut)
	i.Text("instantaneous_input_kbps", fmt.Sprintf("%.2f", in/1024))
	i.Text("instantaneous_output_kbps", fmt.Sprintf("%.2f", out/1024))
	i.Int("rejected_connections", s.stats.rejectedConns.Load())
	i.Int("expired_keys", data.Expired)
	i.Int("expired_subkeys", data.ExpiredFields)
	i.Int("evicted_keys", data.Evicted)
	i.Int("evicted_clients", s.stats.evictedClients.Load())
	i.Int("keyspace_hits", data.Hits)
	i.Int("keyspace_misses", data.Misses)
	i.Int("total_error_replies", errorReplies)
	for _, denied := range [][2]string{{"auth", "auth"}, {"cmd", "command"}, {"key", "key"}, {"channel", "channel"}} {
		i.Int("acl_access_denied_"+denied[0], s.denials.Total(acl.Reason(denied[1])))
	}
	i.Int("client_query_buffer_limit_disconnections", s.stats.queryLimitCloses.Load())
	i.Int("client_output_buffer_limit_disconnections", s.stats.outputLimitCloses.Load())
}

func (s *Server) infoTracking(i *Info) {
	stats := s.tracking.Stats()
	i.Int("tracking_total_keys", stats.Keys)
	i.Int("tracking_total_items", stats.Readers)
	i.Int("tracking_total_prefixes", stats.Prefixes)
}

func (s *Server) infoHotKeys(i *Info) {
	now, logged := s.meters.watcher.Alarms()
	i.Int("hot_keys", int64(now))
	i.Int("hot_keys_detected", logged)
	i.Bool("hotkeys-tracking-active", s.meters.profiler.Active())
}

func (s *Server) infoLeases(i *Info) {
	stats := s.leases.Stats()
	i.Int("leases_held", int64(stats.Held))
	i.Int("leases_granted", stats.Granted)
	i.Int("leases_filled", stats.Filled)
	i.Int("leases_lapsed", stats.Lapsed)
	i.Int("leases_voided", stats.Voided)
}

// cpuTime returns the processor time that the process has used.
func cpuTime() (user, system time.Duration) {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // it fails only for bad arguments
	return time.Duration(usage.Utime.Nano()), time.Duration(usage.Stime.Nano())
}

func infoCPU(i *Info) {
	user, system := cpuTime()
	i.Text("used_cpu_sys", fmt.Sprintf("%.6f", system.Seconds()))
	i.Text("used_cpu_user", fmt.Sprintf("%.6f", user.Seconds()))
}

func (s *Server) infoCommands(i *Info) {
	for _, cmd := range s.commands.rows {
		if t := cmd.totals(); t != (commandTotals{}) {
			i.Text("cmdstat_"+cmd.spec.Name, fmt.Sprintf("calls=%d,usec=%d,usec_per_call=%.2f,rejected_calls=%d,failed_calls=%d",
				t.calls, t.nanos/1e3, float64(t.nanos)/1e3/float64(max(t.calls, 1)), t.rejected, t.failed))
		}
	}
}

func (s *Server) infoErrors(i *Info) {
	counts, _ := s.stats.errors()
	for _, code := range slices.Sorted(maps.Keys(counts)) {
		i.Text("errorstat_"+strings.ReplaceAll(code, ":", "_"), fmt.Sprintf("count=%d", counts[code]))
	}
}

func (s *Server) infoKeyspace(i *Info) {
	if data := s.opts.Store.Stats(); data.Keys > 0 {
		i.Text("db0", fmt.Sprintf("keys=%d,expires=%d,avg_ttl=%d", data.Keys, data.Expires, data.AvgTTL))
	}
}
