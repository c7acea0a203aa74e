// Bench measures Shoal beside Redis on this machine. Run it through scripts/bench.
//
// A scenario is one file that calls register. Sides take turns, each round on fresh
// processes, so that neither gets the quieter minute and neither runs beside the other.
package main

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"runtime"
	"slices"
	"strings"

	"github.com/shoal-cache/shoal/integration/internal/harness"
)

type scenario struct {
	about string
	run   func(*bench)
}

var scenarios = map[string]scenario{}

func register(name, about string, run func(*bench)) { scenarios[name] = scenario{about, run} }

// bench is what a scenario is given.
type bench struct {
	harness.T
	short      bool   // trade precision for time
	rounds     int    // of each side
	only       string // if set, run just the cases whose name holds this
	profileDir string
	profiler   string // the binary that can take profiles, once built
}

// pick returns short in a short run, else full.
func pick[V any](b *bench, full, short V) V {
	if b.short {
		return short
	}
	return full
}

// wants reports whether -only lets a case run.
func (b *bench) wants(name string) bool { return strings.Contains(name, b.only) }

func main() {
	var b bench
	flag.BoolVar(&b.short, "short", false, "run smaller and fewer rounds: a rough figure, quickly")
	flag.IntVar(&b.rounds, "rounds", 0, "rounds for each side (default 5, or 1 with -short)")
	flag.StringVar(&b.only, "only", "", "run just the cases whose name holds this `text`, such as \"SET, pipeline 16\"")
	flag.StringVar(&b.profileDir, "profile", "", "write Shoal's CPU profiles to this `folder`, for go tool pprof")
	flag.Usage = usage
	flag.Parse()
	if b.rounds <= 0 {
		b.rounds = pick(&b, 5, 1)
	}
	names := flag.Args()
	if len(names) == 0 {
		names = slices.Sorted(maps.Keys(scenarios))
	}
	for _, name := range names {
		if _, ok := scenarios[name]; !ok {
			fmt.Fprintf(os.Stderr, "There is no scenario %q. Flags go before the names.\n\n", name)
			usage()
			os.Exit(2)
		}
	}

	fmt.Printf("%s/%s, %d cores, %s\n", runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), runtime.Version())
	for _, name := range []string{"GOMAXPROCS", "GOGC", "GOMEMLIMIT", "GODEBUG"} {
		if value := os.Getenv(name); value != "" {
			fmt.Printf("The servers inherit %s=%s\n", name, value)
		}
	}
	status := 0
	for _, name := range names {
		fmt.Printf("\n== %s: %s\n", name, scenarios[name].about)
		err := harness.Run(func(t harness.T) {
			own := b
			own.T = t
			scenarios[name].run(&own)
		})
		if err != nil {
			fmt.Fprintln(os.Stderr, name, err)
			status = 1
		}
	}
	os.Exit(status)
}

func usage() {
	fmt.Fprint(os.Stderr, "Usage: scripts/bench [flags] [scenario ...]\n\nScenarios (all, if none is named):\n")
	for _, name := range slices.Sorted(maps.Keys(scenarios)) {
		fmt.Fprintf(os.Stderr, "  %-10s %s\n", name, scenarios[name].about)
	}
	fmt.Fprint(os.Stderr, "\nFlags:\n")
	flag.PrintDefaults()
}
