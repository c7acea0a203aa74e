package main

import (
	"fmt"
	"math"
	"os"
	"slices"
	"text/tabwriter"
	"time"

	"github.com/shoal-cache/shoal/integration/internal/harness"
)

// side is one of the things compared. Its run is one round: it starts its servers on t,
// which ends with the round, and records what it measures.
type side struct {
	name string
	run  func(t harness.T, record recorder)
}

// recorder takes one figure, such as ("GET, pipeline 16", "p99 ms", 1.2).
type recorder func(work, metric string, value float64)

// unfinished is the figure of work that was given up. It ranks above every real one.
var unfinished = math.Inf(1)

type row struct{ work, metric string }

// compare runs the sides in turns, and prints each figure's median over the rounds and
// the first side's ratio to each of the others.
func (b *bench) compare(sides ...side) { b.compareEach(sides) }

// compareEach is compare for several contests between the same sides, one after another, in one table.
func (b *bench) compareEach(contests ...[]side) {
	var rows []row
	figures := map[row][][]float64{} // by side, then by round
	for _, sides := range contests {
		for round := range b.rounds {
			for turn := range sides {
				i := (round + turn) % len(sides)
				harness.Must(b, harness.Run(func(t harness.T) {
					sides[i].run(t, func(work, metric string, value float64) {
						r := row{work, metric}
						if figures[r] == nil {
							rows, figures[r] = append(rows, r), make([][]float64, len(sides))
						}
						figures[r][i] = append(figures[r][i], value)
					})
				}))
			}
		}
	}
	if len(contests) > 0 {
		b.printFigures(contests[0], rows, figures)
	}
}

func (b *bench) printFigures(sides []side, rows []row, figures map[row][][]float64) {
	fmt.Printf("Medians of %d rounds. In brackets, the lowest and highest ratio of one round.\n\n", b.rounds)
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	defer table.Flush()
	fmt.Fprint(table, "\t")
	for _, s := range sides {
		fmt.Fprint(table, "\t", s.name)
	}
	for _, s := range sides[1:] {
		fmt.Fprintf(table, "\t%s / %s", sides[0].name, s.name)
	}
	fmt.Fprintln(table)
	for _, r := range rows {
		fmt.Fprint(table, r.work, "\t", r.metric)
		for _, values := range figures[r] {
			fmt.Fprint(table, "\t", figure(quantile(values, 0.5)))
		}
		for _, values := range figures[r][1:] {
			fmt.Fprint(table, "\t", ratio(figures[r][0], values))
		}
		fmt.Fprintln(table)
	}
}

func ratio(ours, theirs []float64) string {
	if len(ours) == 0 || len(ours) != len(theirs) || slices.Contains(theirs, 0) || slices.Contains(slices.Concat(ours, theirs), unfinished) {
		return "-"
	}
	each := make([]float64, len(ours))
	for i := range ours {
		each[i] = ours[i] / theirs[i]
	}
	return fmt.Sprintf("%.2f (%.2f-%.2f)", quantile(ours, 0.5)/quantile(theirs, 0.5), slices.Min(each), slices.Max(each))
}

// quantile interpolates between the nearest values. It is NaN if there are none.
func quantile(values []float64, q float64) float64 {
	if len(values) == 0 {
		return math.NaN()
	}
	sorted := slices.Sorted(slices.Values(values))
	at := q * float64(len(sorted)-1)
	low, high := sorted[int(at)], sorted[int(math.Ceil(at))]
	if low == high {
		return low // which may be unfinished
	}
	return low + (high-low)*(at-math.Floor(at))
}

func figure(value float64) string {
	switch {
	case math.IsNaN(value):
		return "-"
	case value == unfinished:
		return "unfinished"
	case value >= 100:
		return fmt.Sprintf("%.0f", value)
	}
	return fmt.Sprintf("%.3g", value)
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1e3 }

// cpuOf returns the processor time that nodes have used between them.
func cpuOf(nodes []*harness.Node) (total time.Duration) {
	for _, n := range nodes {
		total += n.CPU()
	}
	return total
}

// speed is the outcome of a run of load.
type speed struct {
	commands  int
	perSecond float64
	p99       float64 // in milliseconds
}

const cpuMetric = "server CPU µs/command"

// measure records the speed of load and what it costs the nodes, unless -only rules it out.
func (b *bench) measure(record recorder, work string, nodes []*harness.Node, load func() speed) {
	if !b.wants(work) {
		return
	}
	defer b.profile(work, nodes)()
	before := cpuOf(nodes)
	s := load()
	used := cpuOf(nodes) - before
	record(work, "commands/s", s.perSecond)
	record(work, "p99 ms", s.p99)
	record(work, cpuMetric, used.Seconds()*1e6/float64(s.commands))
}
