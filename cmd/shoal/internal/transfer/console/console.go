// Package console shows the messages of a long job, and below them a line with its progress.
package console

import (
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"github.com/mattn/go-isatty"
)

// How often the progress is shown. A terminal has it rewritten in place, and a log gets a line each time.
const (
	terminalPeriod = 200 * time.Millisecond
	logPeriod      = 2 * time.Second
)

// Console is safe for concurrent use.
type Console struct {
	out, progress io.Writer
	terminal      bool
	mu            sync.Mutex
}

// New returns a Console that writes messages to out.
func New(out, progress io.Writer) *Console {
	c := &Console{out: out, progress: progress}
	if file, isFile := progress.(*os.File); isFile {
		c.terminal = isatty.IsTerminal(file.Fd())
	}
	return c
}

// Write shows a message of whole lines.
func (c *Console) Write(lines []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.erase()
	return c.out.Write(lines)
}

// Say shows a message.
func (c *Console) Say(format string, args ...any) { fmt.Fprintf(c, format+"\n", args...) }

func (c *Console) erase() {
	if c.terminal {
		fmt.Fprint(c.progress, "\r\x1b[K")
	}
}

// Show keeps showing what line returns, until stop is called.
func (c *Console) Show(line func() string) (stop func()) {
	period, end := logPeriod, "\n"
	if c.terminal {
		period, end = terminalPeriod, ""
	}
	stopped := make(chan struct{})
	var showing sync.WaitGroup
	showing.Go(func() {
		for {
			select {
			case <-stopped:
				return
			case <-time.After(period):
			}
			text := line()
			c.mu.Lock()
			c.erase()
			fmt.Fprint(c.progress, text, end)
			c.mu.Unlock()
		}
	})
	return func() {
		close(stopped)
		showing.Wait()
		c.mu.Lock()
		defer c.mu.Unlock()
		c.erase()
	}
}
