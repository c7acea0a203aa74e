package web

import (
	"crypto/tls"
	"net"
	"net/http"
	"slices"
	"sync"
)

// LimitConnections returns an http.Server's ConnState, which keeps at most limit connections
// open. It closes the quietest rather than refuse the newest, so idle ones cannot fail a probe.
func LimitConnections(limit int) func(net.Conn, http.ConnState) {
	var mu sync.Mutex
	var open []net.Conn // the quietest first
	note := func(conn net.Conn, state http.ConnState) (evicted net.Conn) {
		mu.Lock()
		defer mu.Unlock()
		i := slices.Index(open, conn)
		if i >= 0 {
			open = slices.Delete(open, i, i+1)
		}
		stillOpen := i >= 0 && (state == http.StateActive || state == http.StateIdle)
		if stillOpen || state == http.StateNew {
			open = append(open, conn)
		}
		if len(open) > limit {
			evicted, open = open[0], open[1:]
		}
		return evicted
	}
	return func(conn net.Conn, state http.ConnState) {
		evicted := note(conn, state)
		if secure, ok := evicted.(*tls.Conn); ok {
			evicted = secure.NetConn() // a TLS goodbye could block
		}
		if evicted != nil {
			evicted.Close()
		}
	}
}
