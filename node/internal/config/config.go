// Package config holds a node's settings. One table of directives drives
// redis.conf, the command line, CONFIG GET and CONFIG SET.
//
// Invariants:
//   - A Config never changes once it is returned; a change makes a new one.
//   - A directive that bears on security or durability is obeyed, refused or
//     warned of, never silently ignored.
package config

import (
	"cmp"
	"log/slog"
	"time"
)

// BusPortOffset is how far the peer port lies above the client port, unless
// cluster-port says otherwise.
const BusPortOffset = 10000

// Config is a node's settings. Each field is described by its row in the table.
type Config struct {
	File    string   // absolute path of the file that was read, if any
	Ignored []string // directives that were given and have no effect, in that order
	Unsaved bool     // save asked for RDB files and appendonly is off, so nothing is kept on disk
	// PassedOver says what is wrong with the values that were left out instead of stopping the start.
	PassedOver []error

	Port            int // 0 asks for any free port, or for none beside TLS.Port
	ProxyPort       int
	ProxySplitMulti bool
	SentinelNames   []string
	Bind            []string // never empty; a leading '-' marks an address that may be missing
	BindSourceAddr  string
	ProtectedMode   bool
	Dir             string // absolute

	RequirePass, RequirePassFile   string // the first holds what the second names
	MasterAuth, MasterAuthFile     string // likewise; see PeerSecret
	PreviousAuth, PreviousAuthFile string // likewise; see PreviousPeerSecret
	ACLFile                        string
	Users                          []Line // each "user", a name and its rules
	ACLLogMaxLen                   int
	ACLPubSubDefault               string
	TLS                            TLS

	ClusterEnabled          bool // also set by Join
	ClusterPort             int  // see BusPort
	ClusterAnnounceIP       string
	ClusterAnnounceHostname string
	PreferredEndpoint       string // ip or hostname
	ClusterAnnouncePort     int
	ClusterAnnounceTLSPort  int
	ClusterAnnounceBusPort  int
	ClusterNodeTimeout      time.Duration
	Join                    []string // each "host" or "host:port"
	ClusterMasters          int
	ClusterReplicas         int
	ClusterSpreadMasters    bool
	Zone                    string

	AppendOnly  bool
	AppendFsync string // always, everysec or no

	MaxMemory        int64
	MaxMemoryGiven   bool // in the file or the directives
	Databases        int
	ExemptDatabases  []int
	MaxMemoryPolicy  string
	MaxMemoryClients ClientMemory

	MaxClients             int
	Timeout                time.Duration
	TCPKeepAlive           time.Duration
	ProtoMaxBulkLen        int64
	ClientQueryBufferLimit int64
	OutputLimits           OutputLimits
	TrackingTableMaxKeys   int
	NotifyKeyspaceEvents   string
	ScriptMaxMemory        int64
	StreamIdmpSeconds      int
	StreamIdmpMaxSize      int
	BusyReplyThreshold     time.Duration

	LogLevel     string
	LogFile      string
	LogFormat    string
	HideUserData bool
	PprofPort    int
	HTTPPort     int

	SlowLogSlowerThan       time.Duration // negative for never
	SlowLogMaxLen           int
	LatencyMonitorThreshold time.Duration // 0 for never

	kept map[string]string // the values of the directives that only read back
}

// TLS is the tls-* directives.
type TLS struct {
	Port, ProxyPort               int
	CertFile, KeyFile             string
	ClientCertFile, ClientKeyFile string // what this node shows when it dials, if not the above
	CACertFile, CACertDir         string
	AuthClients                   string // yes, no or optional
	Protocols                     string
	Cluster, Replication          bool // Cluster is also set by Replication
}

// Used reports whether clients or peers speak TLS.
func (t TLS) Used() bool { return t.Port != 0 || t.ProxyPort != 0 || t.Cluster }

// PeerSecret returns what peers must know, or "".
func (c *Config) PeerSecret() string { return cmp.Or(c.MasterAuth, c.RequirePass) }

// PreviousPeerSecret returns what the peers that have not been restarted yet have, if that was given. It may be "".
func (c *Config) PreviousPeerSecret() (secret string, given bool) {
	if c.PreviousAuth == "nopass" {
		return "", true
	}
	return c.PreviousAuth, c.PreviousAuth != ""
}

// ClientPort returns the port to which the cluster sends clients.
func (c *Config) ClientPort() int {
	if c.TLS.Port != 0 && (c.TLS.Cluster || c.Port == 0) {
		return c.TLS.Port
	}
	return c.Port
}

// AnnouncedPort returns ClientPort as clients reach it.
func (c *Config) AnnouncedPort() int {
	if c.TLS.Port != 0 && c.ClientPort() == c.TLS.Port {
		return cmp.Or(c.ClusterAnnounceTLSPort, c.ClusterAnnouncePort, c.TLS.Port)
	}
	return cmp.Or(c.ClusterAnnouncePort, c.Port)
}

// BusPort returns the port on which the node listens for peers.
func (c *Config) BusPort() int {
	if c.ClusterPort != 0 {
		return c.ClusterPort
	}
	return c.ClientPort() + BusPortOffset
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
