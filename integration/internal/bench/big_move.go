package main

import (
	"strconv"

	"github.com/shoal-cache/shoal/integration/internal/harness"
)

// move measures the move of the data's slot to the other master.
func (r *bigRig) move(record meter) {
	source := r.master()
	target, slot, want := r.cluster.Nodes[1], strconv.Itoa(bigSlot), r.lengths(source)
	var id string
	var task harness.Reply
	peak := watchPeak(r.t, target)
	finished := r.timeWork(record, source, r.data.writes,
		func() { id = target.Do("CLUSTER", "MIGRATION", "IMPORT", slot, slot).Str },
		func() error {
			tasks, err := target.Try("CLUSTER", "MIGRATION", "STATUS", "ID", id)
			if err != nil {
				return err
			}
			if len(tasks.Elems) > 0 {
				task = tasks.Elems[0]
			}
			state := task.Field("state").Str
			return harness.Unless(state == "completed", "the move's state is %q, and its last error %q", state, task.Field("last_error").Str)
		})
	r.reportReceiver(record, target, peak(), finished)
	record("tries", float64(1+task.Field("retries").Int))
	if !finished {
		return
	}
	if got := r.lengths(target); got != want {
		r.t.Errorf("the %s has %s after its move, and had %s", r.data.name, got, want)
	}
}
