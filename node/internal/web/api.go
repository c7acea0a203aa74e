package web

import (
	"encoding/json"
	"fmt"
	"net/http"

	"github.com/shoal-cache/shoal/node/internal/events"
)

// This file has the JSON behind the dashboard.

func writeJSON[Value any](w http.ResponseWriter, value Value) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(value) // the browser has gone
}

func (opts Options) cluster(w http.ResponseWriter, _ *http.Request) {
	writeJSON(w, opts.Surveyor.Overview())
}

func (opts Options) charts(w http.ResponseWriter, _ *http.Request) {
	writeJSON(w, opts.Charts.History())
}

// events is asked for every second, so it sends the log only if that has changed.
func (opts Options) events(w http.ResponseWriter, r *http.Request) {
	log, digest := opts.Sources.Events.Events()
	tag := fmt.Sprintf(`"%x"`, digest)
	if w.Header().Set("ETag", tag); r.Header.Get("If-None-Match") == tag {
		w.WriteHeader(http.StatusNotModified)
		return
	}
	writeJSON(w, events.Entries(log))
}
