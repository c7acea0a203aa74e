//go:build !linux

package groupcommit

func yieldCore() {}

type poller struct{}

func (poller) pass()  {}
func (poller) close() {}
