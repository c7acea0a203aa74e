package integration

import (
	"flag"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/integration/internal/faults"
	"github.com/shoal-cache/shoal/integration/internal/harness"
)

var (
	seed       = flag.Uint64("seed", 1, "of the random faults and the generated commands")
	faultCount = flag.Int("faults", 0, "random faults in each mode; 0 means one of each kind")
	faultKind  = flag.String("kind", "", "inject just the faults whose name holds this text")
	runMutants = flag.Bool("mutants", false, "run the random faults on servers that are broken on purpose")
)

func TestRandomFaults(t *testing.T) {
	for _, mode := range []string{"memory", "disk"} {
		t.Run(mode, func(t *testing.T) {
			plan := faults.Plan{Seed: *seed, Faults: *faultCount, Durable: mode == "disk", Only: *faultKind}
			plan.Distant = plan.Durable == (plan.Seed%2 == 0) // the modes take turns
			if testing.Short() && plan.Faults == 0 {
				plan.Faults = 6
			}
			result := faults.Run(t, plan)
			t.Logf("seed %d: %v", plan.Seed, result)
			require.NoError(t, result.Violation)
		})
	}
}

// mutant makes a method of the replication stream return a fixed answer.
func mutant(signature, answer string) harness.Patch {
	opening := "func (s *Stream) " + signature + " {"
	return harness.Patch{File: "replication/status.go", Old: opening, New: opening + " return " + answer + ";"}
}

func TestFaultsCatchABrokenServer(t *testing.T) {
	for name, patch := range map[string]harness.Patch{
		"no read lease":         mutant("Leased(now time.Time) bool", "true"),
		"replies before commit": mutant("Fate(seq uint64) Fate", "Committed"),
	} {
		t.Run(name, func(t *testing.T) {
			_, err := patch.Apply(harness.Root(t))
			require.NoError(t, err)
			if !*runMutants {
				t.Skip("the patch applies; scripts/soak mutants runs it")
			}
			broken := harness.UseBinary(harness.PatchedBinary(t, patch))
			result := faults.Run(t, faults.Plan{Seed: *seed, Faults: 100, Options: []harness.Option{broken}})
			require.ErrorIs(t, result.Violation, faults.ErrNotLinearizable, "after %v", result)
			t.Logf("caught after %v\n%v", result, result.Violation)
		})
	}
}
