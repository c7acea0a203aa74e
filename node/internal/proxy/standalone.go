package proxy

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/shoal-cache/shoal/node/internal/command"
	"github.com/shoal-cache/shoal/node/internal/forward"
	"github.com/shoal-cache/shoal/protocol"
)

// This file has the cluster describe itself as one standalone master.

func (s *Session) role(_ *request, out *protocol.Writer) error {
	out.Array(3)
	out.BulkString("master")
	out.Int(0)
	out.Array(0)
	return nil
}

// info is the entry node's INFO, but for the parts that would show a cluster.
func (s *Session) info(r *request, out *protocol.Writer) error {
	text := s.proxy.opts.Commands.InfoText(command.Texts(r.args[1:])...)
	sections := strings.SplitAfter(text, "\r\n\r\n")
	for i, section := range sections {
		title, _, _ := strings.Cut(section, "\r\n")
		var lines string
		switch title {
		case "# Server":
			sections[i] = s.serverSection(section)
			continue
		case "# Replication":
			lines = "role:master\r\nconnected_slaves:0\r\n"
		case "# Cluster":
			lines = "cluster_enabled:0\r\nvia_proxy_port:1\r\n"
		case "# Keyspace":
			lines = mergeKeyspaces(s.keyspaces())
		default:
			continue
		}
		if sections[i] = title + "\r\n" + lines; i < len(sections)-1 {
			sections[i] += "\r\n"
		}
	}
	out.Verbatim(strings.Join(sections, ""))
	return nil
}

var portLine = regexp.MustCompile(`(?m)^tcp_port:\d+`)

func (s *Session) serverSection(section string) string {
	section = strings.Replace(section, "redis_mode:"+command.Mode(true), "redis_mode:"+command.Mode(false), 1)
	addr := s.caller.LocalAddr().String()
	return portLine.ReplaceAllLiteralString(section, "tcp_port"+addr[strings.LastIndex(addr, ":"):])
}

// keyspaces returns the INFO keyspace of the masters that answer. Clients ask for
// INFO as they connect, so it must not wait for a shard that has none.
func (s *Session) keyspaces() (texts []string) {
	var calls []call
	for _, shard := range s.proxy.currentRoutes().shards {
		if shard.master != "" {
			calls = append(calls, call{statement: statement{args: words("INFO", "keyspace")}, node: shard.master})
		}
	}
	for _, reply := range s.exchange(calls...) {
		if !forward.IsError(reply) {
			texts = append(texts, string(forward.Text(reply)))
		}
	}
	return texts
}

// mergeKeyspaces adds up the lines of each database.
func mergeKeyspaces(texts []string) string {
	const format = "db%d:keys=%d,expires=%d,avg_ttl=%d"
	type counts struct {
		keys, expires int64
		sumOfTTLs     float64
	}
	totals := map[int]counts{}
	for line := range strings.Lines(strings.Join(texts, "\n")) {
		var database int
		var keys, expires, meanTTL int64
		if _, err := fmt.Sscanf(line, format, &database, &keys, &expires, &meanTTL); err == nil {
			t := totals[database]
			totals[database] = counts{t.keys + keys, t.expires + expires, t.sumOfTTLs + float64(expires)*float64(meanTTL)}
		}
	}
	var lines strings.Builder
	for _, database := range slices.Sorted(maps.Keys(totals)) {
		t := totals[database]
		fmt.Fprintf(&lines, format+"\r\n", database, t.keys, t.expires, int64(t.sumOfTTLs/float64(max(t.expires, 1))))
	}
	return lines.String()
}
