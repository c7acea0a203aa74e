package overview

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestNodesThatDifferAreNamed(t *testing.T) {
	type values = map[string]string
	o := Overview{Shards: []Shard{{}}}
	for _, id := range []string{"a", "b", "c", "released", "down", "starting"} {
		o.Shards[0].Nodes = append(o.Shards[0].Nodes, Node{ID: id, Addr: id})
	}
	reports := map[string]report{
		"a":        {Configuration: &Configuration{values{"maxmemory": "1", "timeout": "0"}, values{"app": "x", "gone": "x"}}},
		"b":        {Configuration: &Configuration{values{"maxmemory": "1", "timeout": "5"}, values{"app": "x"}}},
		"c":        {Configuration: &Configuration{values{"maxmemory": "2", "timeout": "5"}, values{"app": "y"}}},
		"released": {},
		"starting": {Configuration: &Configuration{}},
	}
	o.warnOfDifferences(reports, Configuration{values{"maxmemory": "2"}, values{"gone": ""}})
	assert.Equal(t, []string{
		"node released differs: it gets the cluster-wide settings and users only once it is upgraded",
		`maxmemory differs on a, b: it is "1", and "2" for the cluster`,
		`timeout differs on a: it is "0", and "5" on other nodes`,
		`user "app" differs on c: it has other rules or passwords than on other nodes`,
		`user "gone" differs on a: it exists, and does not for the cluster`,
	}, o.Warnings)
}
