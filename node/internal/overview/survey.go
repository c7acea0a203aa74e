package overview

import (
	"context"
	"encoding/json"
	"strconv"
	"strings"
	"time"

	"github.com/shoal-cache/shoal/node/internal/cluster"
	"github.com/shoal-cache/shoal/node/internal/cluster/bus"
	"github.com/shoal-cache/shoal/node/internal/command"
	"github.com/shoal-cache/shoal/node/internal/events"
	"github.com/shoal-cache/shoal/node/internal/hotkeys"
	"github.com/shoal-cache/shoal/replication"
)

const (
	service = "overview"
	// surveyWait is how long a silent node is waited for, and surveyLife how long one survey answers all who ask.
	surveyWait = 700 * time.Millisecond
	surveyLife = 100 * time.Millisecond
	maxHotKeys = 20
)

// Options are the parts of the node that a Surveyor reads.
type Options struct {
	Cluster  *cluster.Observer
	Bus      *bus.Bus
	Info     func() Info
	Events   *events.Log
	HotKeys  func() []hotkeys.Hot
	Commands *command.Table
	// InForce is what this node goes by, and Wanted what is set for the whole cluster.
	InForce, Wanted func() Configuration
	// Replicas is how many each master was meant to get.
	Replicas int
	// Joins says that the node runs with --join, and so is a spare while it is blank.
	Joins bool
}

// Surveyor makes Overviews, and answers for those of other nodes.
type Surveyor struct {
	opts Options

	surveying chan struct{} // held, by sending to it, during a survey; it guards the two below
	last      Overview
	made      time.Time
}

// New returns a Surveyor that answers its peers from now on.
func New(opts Options) *Surveyor {
	s := &Surveyor{opts: opts, surveying: make(chan struct{}, 1)}
	bus.Answer(opts.Bus, service, func([]byte) []byte {
		reply, _ := json.Marshal(s.report()) // plain data cannot fail
		return reply
	})
	return s
}

// Health returns an Overview without the hot keys and events.
func (s *Surveyor) Health() Overview {
	s.surveying <- struct{}{}
	defer func() { <-s.surveying }()
	if time.Since(s.made) < surveyLife {
		return s.last
	}
	ctx, cancel := context.WithTimeout(context.Background(), surveyWait)
	defer cancel()
	c := s.opts.Cluster
	reports := map[string]report{c.ID(): s.report()}
	for _, answer := range bus.AskAll[[]byte](ctx, s.opts.Bus, service, nil) {
		var r report
		if json.Unmarshal(answer.Reply, &r) == nil && r.Version == formatVersion {
			reports[answer.Node] = r
		}
	}
	s.last, s.made = assess(c.State(), reports, s.opts.Replicas), time.Now()
	s.last.warnOfDifferences(reports, s.opts.Wanted())
	s.last.Time = s.made.UnixMilli()
	return s.last
}

// Overview returns the cluster as it is now.
func (s *Surveyor) Overview() Overview {
	o, hot := s.Health(), s.opts.HotKeys()
	log, _ := s.opts.Events.Events()
	o.HotKeys, o.Events, o.Losses = []HotKey{}, changesOfMaster(log), recentLosses(log, time.Now())
	for _, h := range hot[:min(len(hot), maxHotKeys)] {
		o.HotKeys = append(o.HotKeys, HotKey{printable(h.Key), h.Database, h.Shard, h.Reads, h.Writes, h.Bytes, h.Share, h.Reasons()})
	}
	return o
}

func (s *Surveyor) report() report {
	info := s.opts.Info()
	status, _ := s.opts.Cluster.Replication()
	counts, keys, _ := info.KeyCounts()
	r := report{
		Version: formatVersion, Master: status.Role == replication.Master, InSync: status.InSync, FailoverReady: status.FailoverReady,
		Lags: map[string]uint64{}, FatalLoss: &status.FatalLoss, Databases: counts, LongScripts: info.longScripts(),
		Figures: Figures{
			Build: info["shoal_version"], Keys: keys, Memory: info.Int("used_memory_rss"), MaxMemory: info.Int("maxmemory"),
			Clients: info.Int("connected_clients"), OpsPerSec: info.Int("instantaneous_ops_per_sec"),
			Commands: info.Int("total_commands_processed"), Hits: info.Int("keyspace_hits"), Misses: info.Int("keyspace_misses"),
		},
	}
	r.Configuration = new(s.opts.InForce())
	r.Joins, r.Figures.UsedMemory = s.opts.Joins, new(info.Int("used_memory"))
	if status.SaveError != nil {
		r.SaveError = status.SaveError.Error()
	}
	for field := range info {
		if strings.HasPrefix(field, "cmdstat_") {
			r.Figures.CommandUsec += info.Part(field).Int("usec")
		}
	}
	for _, cmd := range s.opts.Commands.All() {
		r.Durations = r.Durations.Plus(cmd.Durations())
	}
	if h := s.opts.Cluster.State().Owned.Handoff; h != nil {
		r.Frozen, r.FrozenFor = h.Slots, h.Target
	}
	for _, f := range status.Followers {
		if f.Voter {
			r.Voters = append(r.Voters, f.Node)
		}
		switch {
		case f.Witness && f.Voter:
			r.Witness = f.Node
		case !f.Witness && f.InSync && !f.Down:
			r.Lags[f.Node] = status.Lag(f)
		}
	}
	return r
}

// Info holds the fields of a reply to INFO.
type Info map[string]string

// ParseInfo reads a reply to INFO.
func ParseInfo(text string) Info { return split(text, "\r\n", ":") }

func split(text, between, within string) Info {
	info := Info{}
	for item := range strings.SplitSeq(text, between) {
		if name, value, ok := strings.Cut(item, within); ok {
			info[name] = value
		}
	}
	return info
}

// Part returns the parts of a field such as db0, whose value is "keys=1,expires=0".
func (i Info) Part(field string) Info { return split(i[field], ",", "=") }

func (i Info) longScripts() (all []LongScript) {
	for {
		field := "long_script" + strconv.Itoa(len(all))
		if i[field] == "" {
			return all
		}
		parts := i.Part(field)
		all = append(all, LongScript{Kind: parts["kind"], Name: parts["name"], RunningMS: parts.Int("running_ms")})
	}
}

// Int returns a field that is a count, or 0.
func (i Info) Int(field string) int64 {
	n, _ := strconv.ParseInt(i[field], 10, 64)
	return n
}
