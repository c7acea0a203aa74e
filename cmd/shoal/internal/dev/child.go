package dev

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"
)

const askTimeout = 5 * time.Second

var errShutOut = errors.New("shoal dev joins the nodes as the default user, with requirepass; restrict that user afterwards, with shoal acl")

// child is the process of one node.
type child struct {
	port, proxyPort int
	logFile         string
	password        string
	cmd             *exec.Cmd
	done            chan struct{} // closed once the process has been reaped
}

func (c *cluster) start(dir string) error {
	program, err := os.Executable()
	if err != nil {
		return err
	}
	env := os.Environ()
	if os.Getenv("GOMAXPROCS") == "" {
		// Nodes that each count on every core spend their time waking one another's threads.
		env = append(env, "GOMAXPROCS="+strconv.Itoa(max(1, runtime.GOMAXPROCS(0)/c.nodes())))
	}
	for port := c.Port; port < c.Port+c.nodes(); port++ {
		nodeDir := filepath.Join(dir, strconv.Itoa(port))
		if err := os.Mkdir(nodeDir, 0o700); err != nil {
			return err
		}
		n := &child{port: port, logFile: nodeDir + ".log", password: c.password, done: make(chan struct{})}
		if n.proxyPort, err = c.proxyPort(len(c.children)); err != nil {
			return err
		}
		n.cmd = exec.Command(program, "serve", "--port", strconv.Itoa(port), "--bind", host,
			"--cluster-enabled", "yes", "--dir", nodeDir, "--proxy-port", strconv.Itoa(n.proxyPort))
		if len(c.children) == c.nodes()-1 { // the least likely to be killed for show
			n.cmd.Args = append(n.cmd.Args, "--http-port", strconv.Itoa(c.HTTPPort))
		}
		n.cmd.Args = append(n.cmd.Args, c.Directives...)
		n.cmd.Env = env
		if err := n.start(c.exited); err != nil {
			return fmt.Errorf("starting the node on port %d: %w", port, err)
		}
		c.children = append(c.children, n)
	}
	return nil
}

func (n *child) start(exited chan<- *child) error {
	log, err := os.Create(n.logFile)
	if err != nil {
		return err
	}
	defer log.Close()
	n.cmd.Stdout, n.cmd.Stderr = log, log
	n.cmd.SysProcAttr = childAttributes()

	started := make(chan error)
	go func() {
		// Linux kills the child when the thread that started it ends, so keep that thread.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := n.cmd.Start()
		started <- err
		if err == nil {
			_ = n.cmd.Wait() // ProcessState tells how it ended
			close(n.done)
			exited <- n
		}
	}()
	return <-started
}

// stop kills the nodes outright: their data is about to be deleted, so a handover would
// only take time.
func (c *cluster) stop() {
	for _, n := range c.children {
		_ = n.cmd.Process.Kill() // it may have ended already
	}
	for _, n := range c.children {
		<-n.done
	}
}

// failure explains why a node that has ended did so.
func (n *child) failure() error {
	log, err := os.ReadFile(n.logFile)
	return errors.Join(fmt.Errorf("the node on port %d has ended (%v):\n%s", n.port, n.cmd.ProcessState, log), err)
}

// ask sends a command of plain words whose reply is a status or a string.
func (n *child) ask(args ...string) (string, error) {
	conn, err := net.DialTimeout("tcp", address(n.port), askTimeout)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	conn.SetDeadline(time.Now().Add(askTimeout))

	in := bufio.NewReader(conn)
	if n.password != "" {
		if _, err := fmt.Fprintf(conn, "*2\r\n$4\r\nAUTH\r\n$%d\r\n%s\r\n", len(n.password), n.password); err != nil {
			return "", err
		}
		if _, err := n.readReply(in, "AUTH"); err != nil {
			return "", err
		}
	}
	command := strings.Join(args, " ")
	if _, err := io.WriteString(conn, command+"\r\n"); err != nil {
		return "", err
	}
	return n.readReply(in, command)
}

func (n *child) readReply(in *bufio.Reader, command string) (string, error) {
	line, err := in.ReadString('\n')
	if err != nil {
		return "", err
	}
	text := strings.TrimSpace(line[1:])
	if line[0] == '+' {
		return text, nil
	}
	if code, _, _ := strings.Cut(text, " "); line[0] == '-' && slices.Contains([]string{"NOAUTH", "WRONGPASS", "NOPERM"}, code) {
		return "", fmt.Errorf("%w (%s)", errShutOut, text)
	}
	length, err := strconv.ParseInt(text, 10, 64)
	if line[0] != '$' || err != nil {
		return "", fmt.Errorf("port %d answered %s with %s", n.port, command, text)
	}
	var body strings.Builder
	_, err = io.CopyN(&body, in, length)
	return body.String(), err
}
