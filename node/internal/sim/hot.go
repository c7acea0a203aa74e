package sim

import (
	"slices"
	"time"
)

const (
	// heatingReads, sent at once, make a key hot on an entry node. Sent every heatingPeriod, they keep it so.
	heatingReads  = 128
	heatingPeriod = 500 * time.Millisecond
	// hotPause leaves several reads within each grant.
	hotPause = 25 * time.Millisecond
)

// heat reads a key many times, in a way that the checker need not see. It fails only if the connection does.
func (c *conn) heat(key string) error {
	err := c.send(plainWaitLimit, slices.Repeat([][]string{{"STRLEN", key}}, heatingReads)...)
	for n := 0; n < heatingReads && err == nil; n++ {
		if _, err = c.receive(); codeOf(err) != "" {
			err = nil
		}
	}
	return err
}

// readHotKey is a plain client that reads one key so often that its entry node keeps a copy.
// Now and then it writes the key too, between reads in one pipeline.
func (l *workload) readHotKey(key int) {
	const writeOneIn = 20
	h := l.histories[key]
	for l.pause(writePause) {
		all := l.machines()
		addr := all[l.random.IntN(len(all))].proxyAddr()
		c, err := l.dial(addr)
		if err != nil {
			continue
		}
		var heated time.Time
		for alive := true; alive && l.pause(hotPause); {
			if time.Since(heated) > heatingPeriod {
				if heated = time.Now(); c.heat(h.key) != nil {
					break
				}
			}
			pipeline := []operation{{name: "GET"}}
			if l.random.IntN(writeOneIn) == 0 {
				pipeline = append(pipeline, l.nextOn(key), operation{name: "GET"})
			}
			alive = l.sendPipeline(c, addr, h, pipeline)
		}
		c.Close()
	}
}
