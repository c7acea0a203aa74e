package faults

import (
	"io"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/integration/internal/harness"
)

func TestCheckTellsBrokenPromisesFromKeptOnes(t *testing.T) {
	type step struct {
		name, token, reply string
		err                error
	}
	moved, timeout := harness.ServerError("MOVED 1 127.0.0.1:7000"), harness.ServerError("TIMEOUT unknown")
	for name, c := range map[string]struct {
		steps []step
		want  error
	}{
		"plain":              {[]step{{"SET", "a;", "OK", nil}, {"APPEND", "b;", "4", nil}, {"GET", "", "a;b;", nil}}, nil},
		"unknown, lost":      {[]step{{"SET", "a;", "", timeout}, {"GET", "", "", nil}}, nil},
		"unknown, late":      {[]step{{"SET", "a;", "", io.EOF}, {"GET", "", "", nil}, {"GET", "", "a;", nil}}, nil},
		"lost write":         {[]step{{"SET", "a;", "OK", nil}, {"GET", "", "", nil}}, ErrNotLinearizable},
		"stale read":         {[]step{{"SET", "a;", "OK", nil}, {"SET", "b;", "OK", nil}, {"GET", "", "a;", nil}}, ErrNotLinearizable},
		"seen, then gone":    {[]step{{"SET", "a;", "", timeout}, {"GET", "", "a;", nil}, {"GET", "", "", nil}}, ErrNotLinearizable},
		"applied twice":      {[]step{{"INCR", "", "", timeout}, {"INCR", "", "3", nil}}, ErrNotLinearizable},
		"refused INCR shows": {[]step{{"INCR", "", "", moved}, {"GET", "", "1", nil}}, ErrNotLinearizable},
		"refused SET shows":  {[]step{{"SET", "a;", "", moved}, {"GET", "", "a;", nil}}, ErrRefusedApplied},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHistory("k", false)
			for i, s := range c.steps {
				h.record(i, request{s.name, s.token}, 0, harness.Reply{Str: s.reply}, s.err)
			}
			for i := range h.operations { // one after another, whatever the clock's resolution
				o := &h.operations[i]
				if o.call = int64(2 * i); o.end != never {
					o.end = o.call + 1
				}
			}
			require.ErrorIs(t, h.check(), c.want)
		})
	}
}
