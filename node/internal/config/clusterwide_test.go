package config

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestClusterWideValuesOutrankTheFileAndStayOutOfIt(t *testing.T) {
	c, err := loadText(t, "maxmemory 1kb\ntimeout 1\n")
	require.NoError(t, err)
	live := NewLive(c)
	live.FitClients(900)
	err = live.Impose([]Setting{{"maxmemory", "2048"}, {"of-a-later-version", "1"}, {"timeout", "2"}, {"maxclients", "5000"}}, nil)
	require.ErrorContains(t, err, "of-a-later-version")
	assert.Equal(t, []Setting{{"maxmemory", "2048"}, {"maxclients", "900"}, {"timeout", "2"}}, live.Get("maxmemory", "maxclients", "timeout"))

	require.NoError(t, live.Set(Setting{"timeout", "3"}))
	require.NoError(t, live.Rewrite(nil))
	saved, err := Load(c.File, nil)
	require.NoError(t, err)
	assert.Equal(t, []Setting{{"maxmemory", "1024"}, {"maxclients", "10000"}, {"timeout", "3"}}, NewLive(saved).Get("maxmemory", "maxclients", "timeout"))

	require.NoError(t, live.Impose([]Setting{{"maxmemory", "4096"}}, nil))
	require.NoError(t, live.Impose(nil, []string{"maxmemory", "timeout", "loglevel"}))
	assert.Equal(t, []Setting{{"maxmemory", "1024"}, {"timeout", "3"}}, live.Get("maxmemory", "timeout"))
}

func TestVet(t *testing.T) {
	live := NewLive(defaults())
	vetted, err := live.Vet(Setting{"LUA-time-limit", "7"}, Setting{"maxmemory", "1KB"}, Setting{"cluster-masters", "4"})
	require.NoError(t, err)
	assert.Equal(t, []Setting{{"busy-reply-threshold", "7"}, {"maxmemory", "1024"}, {"cluster-masters", "4"}}, vetted)
	assert.Zero(t, live.Current().MaxMemory)

	for name, want := range map[string]string{
		"requirepass": "shoal acl setuser default", "primaryauth": "peers' secret", "masterauth-previous": "peers' secret",
		"requirpass": `did you mean "requirepass"`, "cluster-node-timeout": "talk to each other", "protected-mode": "talk to each other",
		"appendonly": "only when it starts", "cluster-announce-ip": "one node's address", "tls-key-file": "a file on one node",
		"hz": "no effect", "tls-key-file-pass": "not supported",
	} {
		_, err := live.Vet(Setting{name, "hunter2"})
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

// Nodes trade values as Get shows them, and keep their own that way.
func TestEveryClusterWideValueReadsBack(t *testing.T) {
	live := NewLive(defaults())
	before := live.Comparable()
	for name, value := range before {
		if name != "cluster-node-timeout" {
			require.NoError(t, live.Impose([]Setting{{name, value}}, nil))
		}
	}
	assert.Equal(t, before, live.Comparable())
}
