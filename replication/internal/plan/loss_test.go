package plan

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestFatalLoss(t *testing.T) {
	// A node is its role, its host and perhaps its zone. Those with the role x are of other shards.
	for nodes, want := range map[string]string{
		"ma rb wc":          "",
		"ma rb wa xc":       "host a",
		"ma rb wb xc":       "host b",
		"ma ra rb xc":       "host a",
		"ma ra wb":          "",
		"ma rb wc wc":       "host c",
		"ma1 rb2 wc3":       "",
		"ma1 rb2 wc1":       "",
		"ma1 rb2 wc1 xd3":   "zone 1",
		"ma1 rb wc xd2 xe3": "",
	} {
		var voters []Voter
		places := map[string]Place{}
		for i, node := range strings.Fields(nodes) {
			name := strings.Repeat("n", i+1)
			places[name] = Place{Host: node[1:2], Zone: node[2:]}
			if node[0] != 'x' {
				voters = append(voters, Voter{Node: name, Live: true, CanServe: node[0] != 'w'})
			}
		}
		assert.Equal(t, want, FatalLoss(voters, places), nodes)
	}
}
