package sim

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// This file is the text form of a schedule, which docs/testing.md describes.

const slowly = "on-slow-disks"

const layoutFormat = "layout masters=%d replicas=%d spares=%d hosts=%d zones=%d disk=%s latency=%dus ballast=%dkb"

// Any of these may follow layoutFormat.
const (
	pieceFormat = " piece=%db"
	calmFormat  = " calm=%ds"
	oldFormat   = " old=%d"
)

// Layout is the cluster that a schedule begins with. Nodes go to the hosts in turn, and hosts to the zones.
type Layout struct {
	Masters, Replicas, Spares int
	Hosts, Zones              int
	// Disk is "memory", or a value of appendfsync.
	Disk string
	// Latency is the least time that a packet takes, in microseconds.
	Latency int
	// Ballast is how many KB lie in the slots after the first key's, so that their move takes several batches.
	Ballast int
	// Piece, unless 0, is how small the pieces of a slot are. Such a cluster carries cargo.
	Piece int
	// Calm, unless 0, is after how many calm seconds masters spread. Without it they stay where faults leave them.
	Calm int
	// Old, unless 0, says that one node in so many treats leases as the first release does.
	Old int
}

func (l Layout) nodes() int { return l.Masters*(1+l.Replicas) + l.Spares }

// Fault is one thing that happens in a round.
type Fault struct {
	// It begins At so long into the round, or else when any move reaches Stage, which may also be pieceStage.
	At    time.Duration
	Stage string
	Kind  string
	Args  []string
	// For is how long it lasts.
	For time.Duration
}

// Round is faults that may overlap. It begins and ends with a healed cluster.
type Round struct {
	Faults []Fault
	// Lose names nodes to lose as soon as the faults have stopped and the cluster calls itself safe.
	Lose string
	// Slowly says that every disk is slow during that loss.
	Slowly bool
}

// Schedule is all that a run does.
type Schedule struct {
	Layout Layout
	Rounds []Round
}

// Faults counts the faults.
func (s Schedule) Faults() (n int) {
	for _, r := range s.Rounds {
		if n += len(r.Faults); r.Lose != "" {
			n++
		}
	}
	return n
}

func (f Fault) String() string {
	when := f.Stage
	if when == "" {
		when = f.At.String()
	}
	text := strings.Join(append([]string{when, f.Kind}, f.Args...), " ")
	if f.For > 0 {
		text += " for " + f.For.String()
	}
	return text
}

// String returns what Parse reads.
func (s Schedule) String() string {
	var text strings.Builder
	l := s.Layout
	fmt.Fprintf(&text, layoutFormat, l.Masters, l.Replicas, l.Spares, l.Hosts, l.Zones, l.Disk, l.Latency, l.Ballast)
	if l.Piece > 0 {
		fmt.Fprintf(&text, pieceFormat, l.Piece)
	}
	if l.Calm > 0 {
		fmt.Fprintf(&text, calmFormat, l.Calm)
	}
	if l.Old > 0 {
		fmt.Fprintf(&text, oldFormat, l.Old)
	}
	text.WriteString("\n")
	for _, r := range s.Rounds {
		text.WriteString("round\n")
		for _, f := range r.Faults {
			fmt.Fprintln(&text, " ", f)
		}
		if r.Slowly {
			fmt.Fprintln(&text, "  lose", r.Lose, slowly)
		} else if r.Lose != "" {
			fmt.Fprintln(&text, "  lose", r.Lose)
		}
	}
	return text.String()
}

// Parse reads a schedule. A # begins a comment.
func Parse(text string) (s Schedule, err error) {
	for number, line := range strings.Split(text, "\n") {
		line, _, _ = strings.Cut(line, "#")
		if words := strings.Fields(strings.ToLower(line)); len(words) > 0 {
			if err := s.parseLine(words); err != nil {
				return s, fmt.Errorf("line %d: %w", number+1, err)
			}
		}
	}
	return s, s.Layout.check()
}

func (l Layout) check() error {
	if min(l.Masters, l.Hosts, l.Latency) < 1 || !slices.Contains(disks, l.Disk) {
		return fmt.Errorf("the layout needs a master, a host, a latency, and a disk out of %v", disks)
	}
	return nil
}

func (s *Schedule) parseLine(words []string) error {
	switch words[0] {
	case "layout":
		l, line := &s.Layout, strings.NewReader(strings.Join(words, " "))
		_, err := fmt.Fscanf(line, layoutFormat, &l.Masters, &l.Replicas, &l.Spares, &l.Hosts, &l.Zones, &l.Disk, &l.Latency, &l.Ballast)
		options := map[string]struct {
			format string
			value  *int
		}{"piece": {pieceFormat, &l.Piece}, "calm": {calmFormat, &l.Calm}, "old": {oldFormat, &l.Old}}
		for i := len(strings.Fields(layoutFormat)); err == nil && i < len(words); i++ {
			name, _, _ := strings.Cut(words[i], "=")
			option, known := options[name]
			if !known {
				return fmt.Errorf("%q is not part of a layout", words[i])
			}
			_, err = fmt.Fscanf(line, option.format, option.value)
		}
		return err
	case "round":
		s.Rounds = append(s.Rounds, Round{})
		return nil
	}
	if len(s.Rounds) == 0 || len(words) < 2 {
		return fmt.Errorf("%q is not a fault in a round", strings.Join(words, " "))
	}
	round := &s.Rounds[len(s.Rounds)-1]
	if words[0] == "lose" {
		round.Lose, round.Slowly = words[1], slices.Contains(words, slowly)
		return checkTargets(round.Lose)
	}
	fault, err := parseFault(words)
	round.Faults = append(round.Faults, fault)
	return err
}

func parseFault(words []string) (f Fault, err error) {
	if slices.Contains(stages, words[0]) || words[0] == pieceStage {
		f.Stage = words[0]
	} else if f.At, err = time.ParseDuration(words[0]); err != nil {
		return f, fmt.Errorf("%q is neither a time nor a stage of a move", words[0])
	}
	f.Kind, f.Args = words[1], words[2:]
	if n := len(f.Args); n >= 2 && f.Args[n-2] == "for" {
		if f.For, err = time.ParseDuration(f.Args[n-1]); err != nil {
			return f, err
		}
		f.Args = f.Args[:n-2]
	}
	kind, known := kinds[f.Kind]
	if !known {
		return f, fmt.Errorf("%q is not a kind of fault", f.Kind)
	}
	if len(f.Args) != kind.args {
		return f, fmt.Errorf("%s takes %d targets", f.Kind, kind.args)
	}
	return f, checkTargets(f.Args...)
}
