package harness

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// Node is one server, which keeps its address and directory across restarts.
// One goroutine starts and stops it; any may query it.
type Node struct {
	IP   string
	Port int
	Dir  string

	t         T
	settings  settings
	busPort   int // where it listens behind a Network; 0 without one
	proxyPort int // 0 without one
	log       output
	process   *Process // nil while stopped on purpose
	paused    bool
}

// StartNode starts a server and waits until it answers.
func StartNode(t T, options ...Option) *Node {
	t.Helper()
	n := NewNode(t, options...)
	n.Start()
	return n
}

// NewNode gives a server its ports and directory, and does not start it.
func NewNode(t T, options ...Option) *Node {
	t.Helper()
	n := &Node{t: t, settings: collect(options), Dir: t.TempDir()}
	if n.settings.redis && n.settings.binary == "" {
		n.settings.binary = Tool(t, "redis-server")
	} else if n.settings.binary == "" {
		n.settings.binary = Binary(t)
	}
	n.IP, n.Port = n.settings.ip, Ports(t, 1)
	if n.settings.proxied {
		n.proxyPort = Ports(t, 1)
	}
	if network := n.settings.network; network != nil {
		n.busPort = Ports(t, 1) + BusOffset
		network.forward(hostPort(n.IP, n.Port+BusOffset), hostPort(n.IP, n.busPort))
	}
	t.Cleanup(func() {
		n.Kill()
		n.log.report(t, n.String())
	})
	return n
}

// Addr returns the address for clients.
func (n *Node) Addr() string { return hostPort(n.IP, n.Port) }

// ProxyAddr returns the address of a Proxied node's proxy port.
func (n *Node) ProxyAddr() string { return hostPort(n.IP, n.proxyPort) }

func (n *Node) String() string { return n.Addr() }

// IsRedis reports whether the node is a redis-server.
func (n *Node) IsRedis() bool { return n.settings.redis }

// Configure adds options for later starts.
func (n *Node) Configure(options ...Option) {
	for _, option := range options {
		option(&n.settings)
	}
	if n.settings.proxied && n.proxyPort == 0 {
		n.proxyPort = Ports(n.t, 1)
	}
}

func (n *Node) argv() []string {
	s := n.settings
	argv := append(slices.Clone(s.prefix), s.binary)
	if !s.redis {
		argv = append(argv, "serve")
	}
	if s.file != "" {
		argv = append(argv, s.file)
	}
	if s.redis {
		argv = append(argv, "--save", "", "--repl-diskless-sync-delay", "0")
	}
	argv = append(argv, "--port", strconv.Itoa(n.Port), "--bind", n.IP, "--dir", n.Dir)
	if n.IP != localhost {
		argv = append(argv, "--bind-source-addr", n.IP, "--cluster-announce-ip", n.IP)
	}
	if n.proxyPort != 0 {
		argv = append(argv, "--proxy-port", strconv.Itoa(n.proxyPort))
	}
	if n.busPort != 0 {
		argv = append(argv, "--cluster-port", strconv.Itoa(n.busPort),
			"--cluster-announce-bus-port", strconv.Itoa(n.Port+BusOffset))
	}
	return append(argv, s.args...)
}

// Launch starts the process and does not wait for it to answer.
func (n *Node) Launch() {
	n.t.Helper()
	if n.process != nil {
		n.t.Fatalf("%v is running already", n)
	}
	n.note("start")
	n.process = spawn(n.t, &n.log, n.settings.env, n.argv())
}

// WaitUp waits until the process answers a PING, if only with an error.
func (n *Node) WaitUp() {
	n.t.Helper()
	Wait(n.t, n.Addr()+" to answer", func() error {
		if n.process.Exited() {
			n.t.Fatalf("%v exited at its start", n)
		}
		if _, err := n.Try("PING"); Code(err) == "" {
			return err
		}
		return nil
	})
}

// Start starts a stopped node and waits until it answers.
func (n *Node) Start() {
	n.t.Helper()
	n.Launch()
	n.WaitUp()
}

// Kill ends the process with SIGKILL, if it runs.
func (n *Node) Kill() { KillAll(n) }

// KillAll ends several nodes at the same moment.
func KillAll(nodes ...*Node) {
	running := slices.DeleteFunc(slices.Clone(nodes), func(n *Node) bool { return n.process == nil })
	for _, n := range running {
		if n.process.Exited() {
			n.t.Errorf("%v exited unasked, with code %d", n, n.process.Wait())
		}
		n.process.Signal(syscall.SIGKILL)
	}
	for _, n := range running {
		n.WaitExit()
		n.note("killed")
	}
}

// Term sends SIGTERM and waits for a clean exit.
func (n *Node) Term() {
	n.t.Helper()
	TermAll(n)
}

// TermAll is Term for several nodes at the same moment.
func TermAll(nodes ...*Node) {
	for _, n := range nodes {
		n.note("SIGTERM")
		n.process.Signal(syscall.SIGTERM)
	}
	for _, n := range nodes {
		n.t.Helper()
		if code := n.WaitExit(); code != 0 {
			n.t.Fatalf("%v exited with code %d after SIGTERM", n, code)
		}
	}
}

// WaitExit waits for an exit that the test expects, and returns its code.
func (n *Node) WaitExit() int {
	n.t.Helper()
	code := n.process.Wait()
	n.process, n.paused = nil, false
	return code
}

// Restart kills the node if it runs, and starts it on the same address and directory.
func (n *Node) Restart() {
	n.t.Helper()
	n.Kill()
	n.Start()
}

// Pause freezes the process with SIGSTOP.
func (n *Node) Pause() {
	n.note("SIGSTOP")
	n.process.Signal(syscall.SIGSTOP)
	Wait(n.t, n.Addr()+" to pause", n.process.stopped)
	n.paused = true
}

// Resume ends a Pause.
func (n *Node) Resume() {
	n.note("SIGCONT")
	n.process.Signal(syscall.SIGCONT)
	n.paused = false
}

// Wipe empties the directory of a stopped node.
func (n *Node) Wipe() {
	n.t.Helper()
	Must(n.t, os.RemoveAll(n.Dir))
	Must(n.t, os.Mkdir(n.Dir, 0o755))
}

// Running reports whether the node was started, and has not ended or been paused.
func (n *Node) Running() bool { return n.process != nil && !n.paused && !n.process.Exited() }

// Paused reports whether the node is between Pause and Resume.
func (n *Node) Paused() bool { return n.paused }

// PID returns the id of the current process.
func (n *Node) PID() int { return n.process.PID() }

// Log returns what the node has printed, over all its starts.
func (n *Node) Log() string { return n.log.String() }

func (n *Node) note(event string) {
	fmt.Fprintf(&n.log, "time=%s harness: %s\n", time.Now().Format("2006-01-02T15:04:05.000Z07:00"), event)
}

// RSS returns the process's resident size in bytes.
func (n *Node) RSS() int64 { return n.process.memory("VmRSS") }

// PeakRSS returns the highest RSS since the process started, or since ResetPeakRSS.
func (n *Node) PeakRSS() int64 { return n.process.memory("VmHWM") }

// ResetPeakRSS makes PeakRSS start again from the present size.
func (n *Node) ResetPeakRSS() {
	n.t.Helper()
	const resetPeak = "5" // see proc(5)
	Must(n.t, os.WriteFile(fmt.Sprintf("/proc/%d/clear_refs", n.PID()), []byte(resetPeak), 0))
}

// Dial opens a connection that is closed when the test ends.
func (n *Node) Dial() *Conn {
	n.t.Helper()
	return n.dial(n.Addr())
}

// DialProxy is Dial for the proxy port.
func (n *Node) DialProxy() *Conn {
	n.t.Helper()
	return n.dial(n.ProxyAddr())
}

func (n *Node) dial(addr string) *Conn {
	n.t.Helper()
	conn, err := Dial(addr)
	Must(n.t, err)
	n.t.Cleanup(func() { conn.Close() })
	return conn
}

// Try sends one command on a connection of its own.
func (n *Node) Try(args ...string) (Reply, error) {
	conn, err := Dial(n.Addr())
	if err != nil {
		return Reply{}, err
	}
	defer conn.Close()
	return conn.Do(args...)
}

// Do is Try for a command that must succeed.
func (n *Node) Do(args ...string) Reply {
	n.t.Helper()
	reply, err := n.Try(args...)
	if err != nil {
		n.t.Fatalf("%.40q on %v: %v", args, n, err)
	}
	return reply
}

// ID returns the node's cluster id.
func (n *Node) ID() string {
	n.t.Helper()
	return n.Do("CLUSTER", "MYID").Str
}

// Info returns a field of INFO, or "" if there is none.
func (n *Node) Info(field string) string {
	n.t.Helper()
	return Fields(n.Do("INFO", "everything").Str)[field]
}

// InfoInt returns a field of INFO that must be an integer.
func (n *Node) InfoInt(field string) int64 {
	n.t.Helper()
	value, err := strconv.ParseInt(n.Info(field), 10, 64)
	if err != nil {
		n.t.Fatalf("INFO field %s of %v: %v", field, n, err)
	}
	return value
}

// WaitInfo waits until a field of INFO has a value.
func (n *Node) WaitInfo(field, want string) {
	n.t.Helper()
	Wait(n.t, fmt.Sprintf("%s:%s on %v", field, want, n), func() error {
		got := n.Info(field)
		return Unless(got == want, "it is %q", got)
	})
}

// CPU returns the processor time that the process has used.
func (n *Node) CPU() time.Duration {
	n.t.Helper()
	info := Fields(n.Do("INFO", "cpu").Str)
	var total time.Duration
	for _, field := range []string{"used_cpu_user", "used_cpu_sys"} {
		used, err := time.ParseDuration(info[field] + "s")
		Must(n.t, err)
		total += used
	}
	return total
}

// Fields parses the name:value lines of INFO or CLUSTER INFO.
func Fields(text string) map[string]string {
	fields := map[string]string{}
	for line := range strings.Lines(text) {
		if name, value, ok := strings.Cut(strings.TrimSpace(line), ":"); ok {
			fields[name] = value
		}
	}
	return fields
}
