package web

import (
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/shoal-cache/shoal/node/internal/overview"
)

// maxWaitSeconds bounds /readyz?wait=.
const maxWaitSeconds = 600

// afterWait lets a request with ?wait=SECONDS wait so long for the cluster to be safe. That suits
// a hook which delays the stop of a node, and cannot poll.
func (opts Options) afterWait(next http.HandlerFunc) http.HandlerFunc {
	const pause, timeToAnswer = 250 * time.Millisecond, 10 * time.Second
	return func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Has("wait") {
			seconds, err := strconv.Atoi(r.URL.Query().Get("wait"))
			if err != nil || seconds < 0 || seconds > maxWaitSeconds {
				http.Error(w, fmt.Sprintf("wait must be a number of seconds up to %d", maxWaitSeconds), http.StatusBadRequest)
				return
			}
			until, control := time.Now().Add(time.Duration(seconds)*time.Second), http.NewResponseController(w)
			// If these fail, the server's own timeouts end the wait early.
			_, _ = control.SetReadDeadline(until.Add(timeToAnswer)), control.SetWriteDeadline(until.Add(timeToAnswer))
			for !opts.Surveyor.Health().Safe && time.Now().Before(until) && r.Context().Err() == nil {
				time.Sleep(pause)
			}
		}
		next(w, r)
	}
}

// nodeReady says whether this node is fit for traffic, whatever troubles the others.
func (opts Options) nodeReady(w http.ResponseWriter, _ *http.Request) {
	if reason := whyNodeIsUnready(opts.Surveyor.Health()); reason != "" {
		http.Error(w, "not ready: "+reason, http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, "ready")
}

func whyNodeIsUnready(health overview.Overview) string {
	for _, shard := range health.Shards {
		for _, n := range shard.Nodes {
			if n.ID == health.SeenBy && n.State != "online" {
				return "this node is " + n.State
			}
		}
	}
	if health.SlotsServed == 0 {
		return "this node reaches no master with slots"
	}
	return ""
}
