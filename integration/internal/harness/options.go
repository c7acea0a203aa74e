package harness

import "strconv"

// Option changes how nodes are started.
type Option func(*settings)

type settings struct {
	redis    bool
	binary   string
	file     string
	args     []string
	env      []string
	prefix   []string
	ip       string
	hosts    int
	cuttable bool
	proxied  bool
	network  *Network
}

func collect(options []Option) settings {
	s := settings{ip: localhost}
	for _, option := range options {
		option(&s)
	}
	return s
}

// Redis runs redis-server from PATH instead of Shoal.
func Redis() Option { return func(s *settings) { s.redis = true } }

// Valkey runs valkey-server from PATH instead of Shoal.
func Valkey(t T) Option {
	path := Tool(t, "valkey-server")
	return func(s *settings) { s.redis, s.binary = true, path }
}

// FromFile names a configuration file, which all other options override.
func FromFile(path string) Option { return func(s *settings) { s.file = path } }

// With sets a directive, such as With("appendonly", "yes").
func With(directive, value string) Option {
	return func(s *settings) { s.args = append(s.args, "--"+directive, value) }
}

// Clustered starts a blank cluster node.
func Clustered() Option { return With("cluster-enabled", "yes") }

// Env adds NAME=value settings to the environment.
func Env(vars ...string) Option {
	return func(s *settings) { s.env = append(s.env, vars...) }
}

// UseBinary runs another build of Shoal, such as one from PatchedBinary.
func UseBinary(path string) Option { return func(s *settings) { s.binary = path } }

// Under runs the server through a command that replaces itself with it, such as taskset.
func Under(command ...string) Option {
	return func(s *settings) { s.prefix = append(s.prefix, command...) }
}

// Pinned keeps the server on one CPU. It needs taskset.
func Pinned(cpu int) Option { return Under("taskset", "-c", strconv.Itoa(cpu)) }

// AtIP binds a node to an address from HostIP. Nodes that share one count as one host.
func AtIP(ip string) Option { return func(s *settings) { s.ip = ip } }

// OnHosts spreads a cluster over n hosts, with each replica away from its master.
func OnHosts(n int) Option { return func(s *settings) { s.hosts = n } }

// Cuttable sends a cluster's peer traffic through Cluster.Net. Unless OnHosts says
// otherwise, each node is a host of its own.
func Cuttable() Option { return func(s *settings) { s.cuttable = true } }

// Through sends what a node receives from its peers through a Network.
func Through(network *Network) Option { return func(s *settings) { s.network = network } }

// Proxied gives a node a proxy port.
func Proxied() Option { return func(s *settings) { s.proxied = true } }
