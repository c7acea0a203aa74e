package sim

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/node/internal/platform"
	"github.com/shoal-cache/shoal/node/internal/sim/simdisk"
)

// TestKeptSchedules shows that sound nodes pass each of these schedules.
func TestMutantsAreCaught(t *testing.T) {
	long(t)
	for defect, schedule := range map[string]string{
		string(simdisk.NoSync):             "power-cut-everywhere",
		string(simdisk.NoBootCheck):        "witness-loses-its-tail",
		string(platform.NoLease):           "master-cut-off",
		string(platform.WaivedPromise):     "master-is-rejected",
		string(platform.EarlyReply):        "master-cut-off",
		string(platform.UncheckedRemoval):  "witness-is-still-needed",
		string(platform.ThawWithoutAsking): "verdict-is-lost",
		string(platform.NoWaitForHolders):  "holders-are-cut-off",
	} {
		t.Run(defect, func(t *testing.T) {
			s := readSchedule(t, "testdata/"+schedule+".txt")
			// Runs differ, and not each has a write in the wrong place at the wrong time.
			const tries = 10
			var result Result
			for seed := uint64(0); seed < tries && result.Breach == nil; seed++ {
				result = Run(t, s, Options{Seed: seed, Defect: defect})
			}
			require.Error(t, result.Breach)
			require.Positive(t, result.Rounds, "it takes a fault to show the defect")
			t.Log(result.Breach)
		})
	}
}
