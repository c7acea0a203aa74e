package integration

import (
	"flag"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/integration/internal/faults"
)

var (
	seed       = flag.Uint64("seed", 1, "of the random faults and the generated commands")
	faultCount = flag.Int("faults", 0, "random faults in each mode; 0 means 6, or with -full one of each kind")
	faultKind  = flag.String("kind", "", "inject just the faults whose name holds this text")
)

func TestRandomFaults(t *testing.T) {
	for _, mode := range []string{"memory", "disk"} {
		t.Run(mode, func(t *testing.T) {
			plan := faults.Plan{Seed: *seed, Faults: *faultCount, Durable: mode == "disk", Only: *faultKind}
			plan.Distant = plan.Durable == (plan.Seed%2 == 0) // the modes take turns
			if !*full && plan.Faults == 0 {
				plan.Faults = 6
			}
			result := faults.Run(t, plan)
			t.Logf("seed %d: %v", plan.Seed, result)
			require.NoError(t, result.Violation)
		})
	}
}
