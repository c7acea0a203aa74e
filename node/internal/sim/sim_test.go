package sim

import (
	"flag"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	runtimedebug "runtime/debug"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	// faultsPerSchedule is how many faults one drawn cluster goes through.
	faultsPerSchedule = 20
	// hangLimit is real time. A schedule takes a few seconds of it.
	hangLimit = 5 * time.Minute
)

var (
	faultCount = flag.Int("faults", faultsPerSchedule, "how many faults to draw")
	firstSeed  = flag.Uint64("seed", 1, "of the first schedule; each next one has the next seed")
	transcript = flag.String("schedule", "", "play the schedule in this `file` in place of those in testdata")
	runs       = flag.Int("runs", 1, "how often to play each schedule that is read from a file")
	keep       = flag.String("keep", "", "write each schedule and the log of a failure to this `folder`")
	keepGoing  = flag.Bool("keep-going", false, "draw on after a breach")
	without    = flag.String("without", "", "leave these kinds of fault out of drawn schedules, separated by commas")
	defect     = flag.String("defect", "", "give every node this defect")
	debug      = flag.Bool("debug", false, "log at level debug")
	playLong   = flag.Bool("long", false, "play the long scenarios too")
)

func TestMain(m *testing.M) {
	runtime.GOMAXPROCS(1) // virtual time passes only when every goroutine waits, so a second processor would mostly spin
	os.Exit(m.Run())
}

// long marks a scenario that takes many seconds. CI plays those beside its drawn schedules.
func long(t *testing.T) {
	t.Helper()
	if !*playLong {
		t.Skip("a long scenario; scripts/sim -scenarios plays it")
	}
}

func options(seed uint64) Options {
	opts := Options{Seed: seed, Defect: *defect}
	if *debug {
		opts.LogLevel = slog.LevelDebug
	}
	return opts
}

func save(t *testing.T, name, text string) {
	if *keep != "" {
		require.NoError(t, os.WriteFile(filepath.Join(*keep, name), []byte(text), 0o600))
	}
}

// play runs a schedule, and reports a breach with all that is needed to look into it.
func play(t *testing.T, s Schedule, seed uint64) Result {
	t.Helper()
	save(t, "running.txt", fmt.Sprintf("# seed %d\n%v", seed, s)) // in case that a node panics
	// A goroutine that waits for a sync.Mutex, or never waits, stops the virtual clock for good.
	watchdog := time.AfterFunc(hangLimit, func() {
		runtimedebug.SetTraceback("all")
		panic("the simulation hangs")
	})
	defer watchdog.Stop()
	result := Run(t, s, options(seed))
	if result.Breach == nil {
		return result
	}
	s.Rounds = s.Rounds[:result.Rounds]
	save(t, fmt.Sprint(seed, ".txt"), s.String())
	save(t, fmt.Sprint(seed, ".log"), result.Log)
	t.Errorf("seed %d, round %d, %v\n\n%v", seed, result.Rounds, result.Breach, s)
	if *keep == "" {
		t.Log(result.Log[max(0, strings.LastIndex(result.Log, "ROUND ")):])
	}
	return result
}

func TestDrawnSchedules(t *testing.T) {
	var faults, schedules int
	var sum Result
	for seed := *firstSeed; faults < *faultCount && (*keepGoing || !t.Failed()); seed++ {
		s := Draw(seed, faultsPerSchedule)
		for i, r := range s.Rounds {
			s.Rounds[i].Faults = slices.DeleteFunc(r.Faults, func(f Fault) bool { return slices.Contains(strings.Split(*without, ","), f.Kind) })
			if strings.Contains(*without, "lose") {
				s.Rounds[i].Lose, s.Rounds[i].Slowly = "", false
			}
		}
		result := play(t, s, seed)
		faults, schedules = faults+s.Faults(), schedules+1
		sum.Rounds, sum.Excused = sum.Rounds+result.Rounds, sum.Excused+result.Excused
		sum.Commands, sum.Virtual = sum.Commands+result.Commands, sum.Virtual+result.Virtual
	}
	t.Logf("%d faults on %d clusters in %v of virtual time: %d commands acknowledged, a loss excused in %d of %d rounds",
		faults, schedules, sum.Virtual.Round(time.Second), sum.Commands, sum.Excused, sum.Rounds)
	assert.Greater(t, sum.Commands, faults)
}

func readSchedule(t *testing.T, path string) Schedule {
	t.Helper()
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	s, err := Parse(string(text))
	require.NoError(t, err, path)
	return s
}

func TestKeptSchedules(t *testing.T) {
	long(t)
	paths, err := filepath.Glob("testdata/*.txt")
	require.NoError(t, err)
	if *transcript != "" {
		paths = []string{*transcript}
	}
	require.NotEmpty(t, paths)
	for _, path := range paths {
		t.Run(strings.TrimSuffix(filepath.Base(path), ".txt"), func(t *testing.T) {
			s := readSchedule(t, path)
			for run := 0; run < *runs && !t.Failed(); run++ {
				play(t, s, *firstSeed+uint64(run))
			}
		})
	}
}

// scenario runs a script on a cluster that has formed, for what a schedule cannot say.
// The script reports with w.fail or with assert: require would end the wrong goroutine.
func scenario(t *testing.T, layout Layout, script func(*world)) Result {
	t.Helper()
	result := simulate(t, layout, options(*firstSeed), script)
	if assert.NoError(t, result.Breach); t.Failed() {
		t.Log(result.Log)
	}
	return result
}

// threeHosts is the documented cluster.
var threeHosts = Layout{Masters: 3, Replicas: 1, Hosts: 3, Disk: "memory", Latency: 50}

func TestScheduleIsReadAsItIsPrinted(t *testing.T) {
	for seed := range uint64(200) {
		drawn := Draw(seed, faultsPerSchedule)
		for _, text := range []string{drawn.String(), strings.ToUpper(strings.ReplaceAll(drawn.String(), "\n", " \r\n\r\n"))} {
			read, err := Parse(text)
			require.NoError(t, err)
			require.Equal(t, drawn, read)
		}
	}
	for text, want := range map[string]string{
		"":                             "the layout needs",
		"0s kill all":                  "line 1: ",
		"round\n0s melt all":           `line 2: "melt" is not a kind`,
		"round\n0s cut all":            "takes 2 targets",
		"round\nsoon kill all":         "neither a time nor a stage",
		"round\n0s kill master:9":      "is not a target",
		"round\n0s kill all for a bit": "takes 1 targets",
	} {
		_, err := Parse(text)
		assert.ErrorContains(t, err, want)
	}
}
