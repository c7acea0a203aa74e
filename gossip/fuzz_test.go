package gossip

import (
	"encoding/json"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
)

// FuzzRecords takes a peer's offer as far as a node would.
func FuzzRecords(f *testing.F) {
	seed, err := json.Marshal(offer{Whole: true, Records: randomRecords(rand.New(rand.NewPCG(1, 1)))})
	require.NoError(f, err)
	f.Add(seed)
	f.Fuzz(func(t *testing.T, text []byte) {
		var o offer
		if json.Unmarshal(text, &o) != nil || o.Records.validate() != nil {
			return
		}
		merged := newRecords().merged(o.Records, id(1))
		require.NoError(t, merged.validate())
		require.Equal(t, merged.digest(), merged.merged(merged, id(1)).digest())
		require.Len(t, newTopology(id(1), merged, nil, nil).Nodes(), len(merged.Nodes))
	})
}
