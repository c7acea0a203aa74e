package dev

import "syscall"

// childAttributes keeps the terminal's Ctrl-C from the nodes, and ends them if we are killed.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}
