// Package config holds a node's settings. One table of directives drives
// redis.conf, the command line, CONFIG GET and CONFIG SET.
//
// Invariants:
//   - A Config never changes once it is returned; a change makes a new one.
//   - A directive that bears on security or durability is obeyed or refused,
//     never ignored.
package config

import (
	"log/slog"
	"time"
)

// BusPortOffset is how far the peer port lies above the client port, unless
// cluster-port says otherwise.
const BusPortOffset = 10000

// Config is a node's settings. Each field is described by its row in the table.
type Config struct {
	File    string   // absolute path of the file that was read, if any
	Ignored []string // Redis directives that were given and mean nothing here

	Port           int      // 0 asks for any free port
	Bind           []string // never empty; a leading '-' marks an address that may be missing
	BindSourceAddr string
	ProtectedMode  bool
	Dir            string // absolute

	ClusterEnabled         bool // also set by Join
	ClusterPort            int  // see BusPort
	ClusterAnnounceIP      string
	ClusterAnnouncePort    int
	ClusterAnnounceBusPort int
	ClusterNodeTimeout     time.Duration
	Join                   []string // each "host" or "host:port"
	ClusterMasters         int
	ClusterReplicas        int
	Zone                   string

	AppendOnly  bool
	AppendFsync string // always, everysec or no

	MaxMemory       int64
	MaxMemoryPolicy string

	MaxClients             int
	Timeout                time.Duration
	TCPKeepAlive           time.Duration
	ProtoMaxBulkLen        int64
	ClientQueryBufferLimit int64
	TrackingTableMaxKeys   int

	LogLevel  string
	LogFile   string
	PprofPort int
}

// BusPort returns the port on which the node listens for peers.
func (c *Config) BusPort() int {
	if c.ClusterPort != 0 {
		return c.ClusterPort
	}
	return c.Port + BusPortOffset
}

// Level returns the least level that LogLevel lets through.
func (c *Config) Level() slog.Level {
	switch c.LogLevel {
	case "debug", "verbose":
		return slog.LevelDebug
	case "warning":
		return slog.LevelWarn
	case "nothing":
		return slog.LevelError + 1
	}
	return slog.LevelInfo
}
