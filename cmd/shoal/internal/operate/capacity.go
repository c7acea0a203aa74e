package operate

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// This file shows what fills a cluster's memory, and what more or less of it would do.

// coverage says which shards a reply leaves out.
type coverage struct {
	Shards  int
	Missing []string
}

func (c coverage) check() error {
	switch {
	case c.Shards == 0:
		return errors.New("no node owns any slot")
	case len(c.Missing) > 0:
		return fmt.Errorf("%d of %d shards are left out, since their masters are down, busy or of an older release: %s",
			len(c.Missing), c.Shards, strings.Join(c.Missing, ", "))
	}
	return nil
}

type amount struct {
	Keys, Bytes int64
	NoTTLKeys   int64 `json:"no_ttl_keys"`
	NoTTLBytes  int64 `json:"no_ttl_bytes"`
}

// keysReply is as much of the reply to CLUSTER KEYS as a terminal shows.
type keysReply struct {
	coverage
	amount
	Sampled  int64
	Other    amount
	Prefixes []struct {
		amount
		Prefix   string
		Database int
	}
	Biggest []struct {
		Key, Type, Master string
		Database          int
		Bytes             int64
		TTL               int64 `json:"ttl_ms"`
	}
}

type sizingReply struct {
	coverage
	Reads     int64
	Window    int64 `json:"window_ms"`
	Unlimited bool
	Points    []struct {
		Factor   float64 `json:"factor"`
		HitRatio float64 `json:"hit_ratio"`
		Memory   int64   `json:"memory"`
	}
}

// askJSON sends the seed a CLUSTER subcommand that the first release lacks.
func askJSON[Reply any](ctx context.Context, o *Operator, args ...string) (r Reply, raw []byte, err error) {
	reply, err := o.ask(ctx, o.Seed, append([]string{"CLUSTER"}, args...)...)
	if err != nil && strings.Contains(err.Error(), "unknown subcommand") {
		return r, nil, fmt.Errorf("the node at %s runs an older release; name an upgraded one with --addr", o.Seed)
	}
	if err != nil {
		return r, nil, err
	}
	text, err := reply.Text()
	if err != nil {
		return r, nil, err
	}
	err = json.Unmarshal([]byte(text), &r)
	return r, []byte(text), err
}

func (o *Operator) printJSON(raw []byte) error {
	var indented bytes.Buffer
	if err := json.Indent(&indented, raw, "", "  "); err != nil {
		return err
	}
	_, err := fmt.Fprintln(o.Out, indented.String())
	return err
}

func size(bytes int64) string { return humanize.IBytes(uint64(bytes)) }

func percent(part, whole int64) string {
	return fmt.Sprintf("%.1f%%", 100*float64(part)/float64(max(whole, 1)))
}

// Keys prints memory by prefix, and the biggest keys. It fails, after printing, if a shard is left out.
func (o *Operator) Keys(ctx context.Context, depth int, asJSON bool) error {
	r, raw, err := askJSON[keysReply](ctx, o, "KEYS", "DEPTH", strconv.Itoa(depth))
	switch {
	case err != nil:
		return err
	case asJSON:
		err = o.printJSON(raw)
	case r.Keys > 0:
		o.printKeys(r)
	case r.check() == nil:
		fmt.Fprintln(o.Out, "There are no keys.")
	}
	return cmp.Or(err, r.check())
}

func (o *Operator) printKeys(r keysReply) {
	o.table("MEMORY\tSHARE\tKEYS\tNO TTL\tDATABASE\tPREFIX", func(w io.Writer) {
		row := func(a amount, database, prefix string) {
			fmt.Fprintf(w, "%s\t%s\t%d\t%s\t%s\t%s\n", size(a.Bytes), percent(a.Bytes, r.Bytes), a.Keys, size(a.NoTTLBytes), database, prefix)
		}
		for _, p := range r.Prefixes {
			row(p.amount, strconv.Itoa(p.Database), cmp.Or(p.Prefix, "(no colon)"))
		}
		if r.Other.Keys > 0 {
			row(r.Other, "", "(all others)")
		}
	})
	fmt.Fprintln(o.Out)
	o.table("MEMORY\tTYPE\tTTL\tMASTER\tDATABASE\tBIGGEST KEY", func(w io.Writer) {
		for _, k := range r.Biggest {
			ttl := "none"
			if k.TTL >= 0 {
				ttl = timeLeft(k.TTL)
			}
			fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%d\t%s\n", size(k.Bytes), k.Type, ttl, k.Master, k.Database, k.Key)
		}
	})
	fmt.Fprintf(o.Out, "\nKeys: %d, in %s. Without a TTL: %d, in %s (%s of the memory).\n",
		r.Keys, size(r.Bytes), r.NoTTLKeys, size(r.NoTTLBytes), percent(r.NoTTLBytes, r.Bytes))
	if r.Sampled < r.Keys {
		fmt.Fprintf(o.Out, "These are estimates from %d of the keys.\n", r.Sampled)
	}
}

// timeLeft shows milliseconds, which may be more than a time.Duration holds.
func timeLeft(millis int64) string {
	const day = 24 * time.Hour
	if days := millis / day.Milliseconds(); days >= 2 {
		return fmt.Sprint(days, "d")
	}
	return (time.Duration(millis) * time.Millisecond).Round(time.Second).String()
}

// Sizing prints the hit ratio at several sizes. It fails, after printing, if a shard is left out.
func (o *Operator) Sizing(ctx context.Context, asJSON bool) error {
	r, _, err := askJSON[sizingReply](ctx, o, "SIZING")
	switch {
	case err != nil:
		return err
	case asJSON:
		encoder := json.NewEncoder(o.Out)
		encoder.SetIndent("", "  ")
		err = encoder.Encode(r.Points)
	case len(r.Points) > 0:
		o.printSizing(r)
	case r.check() == nil:
		fmt.Fprintln(o.Out, "No key has been read lately, so there is no hit ratio to forecast.")
	}
	return cmp.Or(err, r.check())
}

func (o *Operator) printSizing(r sizingReply) {
	o.table("FACTOR\tMEMORY\tHIT RATIO", func(w io.Writer) {
		for _, p := range r.Points {
			var note string
			if p.Factor == 1 {
				note = "  (as it is)"
			}
			fmt.Fprintf(w, "%v\t%s\t%.1f%%%s\n", p.Factor, size(p.Memory), 100*p.HitRatio, note)
		}
	})
	fmt.Fprintf(o.Out, "\nFrom %d reads in the last %s. MEMORY is that of all masters together.\n", r.Reads, timeLeft(max(r.Window, 1000)))
	if r.Unlimited {
		fmt.Fprintln(o.Out, "Where a master has no maxmemory, what its keys take now stands in for it.")
	}
}
