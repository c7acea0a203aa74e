package sim

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

// A cluster that has no secret gains one and then changes it, a node at a time. Halfway
// through each change a master hands over, which needs new connections between the two halves.
func TestTheSecretChangesNodeByNode(t *testing.T) {
	secrets := []string{"first", "second"}
	result := scenario(t, threeHosts, func(w *world) {
		histories := newHistories()
		for _, secret := range secrets {
			for i, m := range w.machines() {
				_, err := w.do(m.addr(), "CONFIG", "SET", "masterauth", secret)
				assert.NoError(t, err)
				if i == len(w.machines())/2 {
					time.Sleep(10 * timeout)
					w.play(Round{Faults: []Fault{
						{Kind: "failover", Args: []string{"replica:0"}},
						{At: timeout, Kind: "move", Args: []string{"key:0", "master:3"}},
					}}, histories)
				}
			}
			time.Sleep(4 * timeout)
			w.awaitAll(w.checkHealed, w.checkAgreed, w.checkCopies)
		}
	})
	assert.Equal(t, 6*len(secrets), strings.Count(result.Log, "the former one is no longer valid"))
	assert.NotContains(t, result.Log, "does not answer")
	assert.NotContains(t, result.Log, "cannot talk")
}
