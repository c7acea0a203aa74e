package groupcommit

import (
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

func yieldCore() { unix.RawSyscallNoError(unix.SYS_SCHED_YIELD, 0, 0, 0) }

// poller makes the Go scheduler poll the network, by waiting for an event of its own making.
type poller struct{ event *os.File }

var increment = [8]byte{1}

// pass only saves time, so it may fail.
func (p *poller) pass() {
	if p.event == nil {
		fd, err := unix.Eventfd(0, unix.EFD_NONBLOCK|unix.EFD_CLOEXEC)
		if err != nil {
			return
		}
		p.event = os.NewFile(uintptr(fd), "eventfd")
	}
	raw, err := p.event.SyscallConn()
	if err != nil {
		return
	}
	// The scheduler's poll is edge-triggered, so each write is an event and none need be read.
	sent := false
	_ = raw.Read(func(fd uintptr) (done bool) {
		if sent {
			return true
		}
		// It cannot block, and an ordinary call would wake the runtime's monitor thread.
		_, _, errno := unix.RawSyscall(unix.SYS_WRITE, fd, uintptr(unsafe.Pointer(&increment)), uintptr(len(increment)))
		sent = true
		return errno != 0
	})
}

func (p *poller) close() {
	if p.event != nil {
		p.event.Close()
	}
}
