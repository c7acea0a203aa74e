package acl

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/node/internal/config"
)

func TestTheClustersUsersOutrankAFile(t *testing.T) {
	r := newRegistry()
	var file []config.Line
	for _, name := range []string{"changed", "deleted", "unreadable"} {
		file = append(file, config.Line{Words: strings.Fields("user " + name + " on >filed")})
	}
	require.NoError(t, r.Load(file, ""))
	before := r.Fingerprints()

	rules, err := r.Draft("changed", "on ~a", []string{">two words", "(+get ~b)"})
	require.NoError(t, err)
	assert.NotContains(t, rules, "two words")
	require.NoError(t, r.Impose("changed", rules))
	require.NoError(t, r.Banish("deleted"))
	require.Error(t, r.Impose("unreadable", "on nopass +command-of-a-later-version"))
	require.Error(t, r.Banish(Default))
	assert.Equal(t, Fingerprint(rules), r.Fingerprints()["changed"])

	require.NoError(t, r.Load(file, ""))
	assert.NotNil(t, r.Login("changed", "two words"))
	for _, line := range file {
		assert.Nil(t, r.Login(line.Words[1], "filed"), line.Words[1])
	}

	require.NoError(t, r.Impose("added", "on nopass"))
	r.Release()
	assert.Nil(t, r.Find("added"))
	for _, line := range file {
		assert.Nil(t, r.Login(line.Words[1], "filed"), "leaving lets nobody in")
	}
	assert.Len(t, r.OwnUsers(), 1+len(file))
	require.NoError(t, r.Load(file, ""))
	assert.Equal(t, before, r.Fingerprints())
}

func TestTheClustersUsersAreNotANodesOwn(t *testing.T) {
	r := newRegistry()
	lines := func(users []*User) (all []string) {
		for _, u := range users {
			all = append(all, u.Line())
		}
		return all
	}
	file := []config.Line{{Words: strings.Fields("user changed on >filed")}, {Words: strings.Fields("user deleted on >filed")}}
	require.NoError(t, r.Load(file, "first"))
	before := lines(r.Users())

	for _, name := range []string{"added", "changed", "changed", Default} {
		require.NoError(t, r.Impose(name, "on nopass"))
	}
	require.NoError(t, r.Banish("deleted"))
	assert.Equal(t, before, lines(r.OwnUsers()))

	require.NoError(t, r.Load(file[:1], "first"))
	assert.Equal(t, before[:2], lines(r.OwnUsers()))

	// What is changed on this node alone is its own.
	r.Require("second")
	require.NoError(t, r.Set("added", []string{"off"}))
	_, err := r.Delete([]string{"changed"})
	require.NoError(t, err)
	assert.Equal(t, []string{r.Find("added").User().Line(), r.Plain("second").Line()}, lines(r.OwnUsers()))
}
