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

// The same by restarts, which wait for nothing but readiness. Midway a blank node joins that has the new secret.
func TestTheSecretChangesByRollingRestart(t *testing.T) {
	layout := Layout{Masters: 2, Replicas: 1, Hosts: 4, Disk: "memory", Latency: 50}
	result := scenario(t, layout, func(w *world) {
		w.mustDo(0, "SET", keyNames()[0], "kept")
		for _, change := range [][2]string{{"nopass", "first"}, {"first", "second"}} {
			w.mu.Lock()
			w.extraDirectives = map[string]string{"masterauth-previous": change[0], "masterauth": change[1]}
			w.mu.Unlock()
			for i, m := range w.machines() {
				m.stop()
				m.release()
				if i == 0 && change[0] == "first" {
					w.addNode(w.addHost()).start()
				}
				w.awaitAll(w.checkHealed, w.checkAgreed)
			}
			time.Sleep(4 * timeout)
		}
		assert.Equal(t, "kept", w.mustDo(0, "GET", keyNames()[0]))
	})
	assert.Equal(t, 4+5, strings.Count(result.Log, "the former one is no longer valid"))
	assert.NotContains(t, result.Log, "secrets;")
}
