//go:build !linux

package giveway

func yieldCore() {}

type poller struct{}

func (poller) pass()  {}
func (poller) close() {}
