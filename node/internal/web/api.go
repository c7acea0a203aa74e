package web

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/shoal-cache/shoal/node/internal/capacity"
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

func (opts Options) sizing(w http.ResponseWriter, r *http.Request) {
	writeJSON(w, opts.Capacity.Sizing(r.Context()))
}

// keys shares one sample among all who look for a while, since it is work for every master.
func (opts Options) keys() http.HandlerFunc {
	const sampleLife = 30 * time.Second
	var mu sync.Mutex
	var last capacity.Keys
	var taken time.Time
	sample := func() capacity.Keys {
		mu.Lock()
		defer mu.Unlock()
		if time.Since(taken) > sampleLife {
			last, taken = opts.Capacity.Keys(context.Background(), 1), time.Now()
		}
		return last
	}
	return func(w http.ResponseWriter, r *http.Request) {
		if !opts.allows(r, "cluster|keys") {
			http.Error(w, "This login may not run CLUSTER KEYS, which shows the names of keys.", http.StatusForbidden)
			return
		}
		writeJSON(w, sample())
	}
}
