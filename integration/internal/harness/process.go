package harness

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"
)

const (
	maxOutput  = 4 << 20 // bytes of a process's output that are kept
	shownLines = 60      // lines of it that a failed test prints
)

// forkLock is held while a child starts, when it briefly shares our sockets.
var forkLock sync.RWMutex

// Process is a child process whose output is kept.
type Process struct {
	t      T
	cmd    *exec.Cmd
	output *output
	done   chan struct{} // closed once the process has been reaped
}

// Spawn starts a program, which is killed when the test ends.
func Spawn(t T, argv ...string) *Process {
	t.Helper()
	out := &output{}
	p := spawn(t, out, nil, argv)
	t.Cleanup(func() {
		p.Kill()
		out.report(t, argv[0])
	})
	return p
}

func spawn(t T, out *output, env, argv []string, inherited ...*os.File) *Process {
	t.Helper()
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Env = append(append(os.Environ(), "GORACE=halt_on_error=1 atexit_sleep_ms=0"), env...)
	cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = out, out, inherited
	cmd.SysProcAttr = childAttributes()
	cmd.WaitDelay = time.Second // a grandchild may hold the output open
	p := &Process{t: t, cmd: cmd, output: out, done: make(chan struct{})}
	started := make(chan error)
	go func() {
		// Linux kills the child when the thread that started it ends, so keep that thread.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(p.done)
		forkLock.Lock()
		err := cmd.Start()
		forkLock.Unlock()
		started <- err
		if err == nil {
			_ = cmd.Wait() // ProcessState tells how it ended
		}
	}()
	Must(t, <-started)
	return p
}

// PID returns the process id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Output returns what the process has printed.
func (p *Process) Output() string { return p.output.String() }

// Exited reports whether the process has ended.
func (p *Process) Exited() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

// Signal sends sig, unless the process has ended.
func (p *Process) Signal(sig syscall.Signal) { _ = p.cmd.Process.Signal(sig) }

// Kill sends SIGKILL and waits for the end.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	<-p.done
}

// Wait waits for the process to end and returns its exit code, -1 after a signal.
func (p *Process) Wait() int {
	p.t.Helper()
	return p.WaitUpTo(WaitLimit)
}

// WaitUpTo is Wait for a program that may run longer than WaitLimit.
func (p *Process) WaitUpTo(limit time.Duration) int {
	p.t.Helper()
	select {
	case <-p.done:
	case <-time.After(limit):
		p.t.Fatalf("%s still runs after %v", p.cmd, limit)
	}
	return p.cmd.ProcessState.ExitCode()
}

// memory returns a field of /proc/PID/status, in bytes.
func (p *Process) memory(field string) int64 {
	p.t.Helper()
	NeedLinux(p.t, "/proc")
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.PID()))
	Must(p.t, err)
	_, rest, _ := strings.Cut(string(status), field+":")
	value, _, _ := strings.Cut(rest, "kB")
	kb, err := strconv.ParseInt(strings.TrimSpace(value), 10, 64)
	Must(p.t, err)
	return kb << 10
}

// stopped returns nil once a SIGSTOP has reached every thread, which on a busy machine takes a while.
// Without /proc it cannot tell, and returns nil.
func (p *Process) stopped() error {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/status", p.PID()))
	for _, path := range threads {
		if status, err := os.ReadFile(path); err == nil && !bytes.Contains(status, []byte("State:\tT")) {
			return errors.New("a thread still runs")
		}
	}
	return nil
}

// RedisCLI runs redis-cli, which must exit with 0, and returns its trimmed output.
func RedisCLI(t T, args ...string) string {
	t.Helper()
	p := Spawn(t, append([]string{Tool(t, "redis-cli")}, args...)...)
	if code := p.WaitUpTo(12 * WaitLimit); code != 0 { // a rebalance moves thousands of slots one by one
		t.Fatalf("redis-cli %s exited with %d", strings.Join(args, " "), code)
	}
	return strings.TrimSpace(p.Output())
}

// output keeps the last maxOutput bytes written to it, or a little less.
type output struct {
	mu   sync.Mutex
	text []byte
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.text = append(o.text, p...)
	if len(o.text) > maxOutput {
		o.text = bytes.Clone(o.text[len(o.text)-maxOutput/2:])
	}
	return len(p), nil
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return string(o.text)
}

var crash = regexp.MustCompile(`(?m)^(WARNING: DATA RACE|panic: |fatal error: )`)

// report fails t if the output shows a crash, and prints its end if t has failed.
// SHOAL_TEST_LOGS names a folder that then gets the whole of it.
func (o *output) report(t T, name string) {
	text := o.String()
	if at := crash.FindStringIndex(text); at != nil {
		lines := strings.SplitAfter(text[at[0]:], "\n")
		t.Errorf("%s crashed:\n%s", name, strings.Join(lines[:min(len(lines), 2*shownLines)], ""))
	}
	if !t.Failed() || text == "" {
		return
	}
	lines := strings.SplitAfter(text, "\n")
	t.Logf("output of %s ends:\n%s", name, strings.Join(lines[max(0, len(lines)-shownLines):], ""))
	if dir := os.Getenv("SHOAL_TEST_LOGS"); dir != "" {
		Must(t, os.MkdirAll(dir, 0o755))
		Must(t, os.WriteFile(dir+"/"+strings.ReplaceAll(name, "/", "_")+".log", []byte(text), 0o644))
	}
}

// ProcessCPU returns the processor time that a process has used. It needs Linux.
func ProcessCPU(t T, pid int) time.Duration {
	const tick = 10 * time.Millisecond
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	Must(t, err)
	var user, system int64
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	_, err = fmt.Sscan(fields[11]+" "+fields[12], &user, &system)
	Must(t, err)
	return time.Duration(user+system) * tick
}

// PeakRSS returns the highest resident size, in bytes, of a process that is still running.
func (p *Process) PeakRSS() int64 { return p.memory("VmHWM") }
