package roster

import (
	"cmp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestMembersSurviveTheRaftLibrary(t *testing.T) {
	generation := Generation(0).After(1)
	members := Members{
		{ID: NewID("s", generation, "master", false), Voter: true},
		{ID: NewID("s", generation, "witness", true), Voter: true},
		{ID: NewID("s", generation, "joiner", false)},
	}
	back, err := FromRaft(members.Raft())
	require.NoError(t, err)
	assert.Equal(t, members, back)
	assert.Equal(t, members[:2], members.Voters())
	assert.Equal(t, 2, members.Quorum())
	assert.True(t, members.Has(members[2].ID))
	assert.False(t, members.Votes(members[2].ID))
	assert.False(t, members.Has(NewID("s", generation, "master", false)), "the same node, restarted")
}

func TestMalformedIDIsRefused(t *testing.T) {
	for _, s := range []string{"", "s/1/n/2", "s/x/n/2/true", "s/1/n/-2/true", "s/1/n/2/true/more"} {
		_, err := ParseID(s)
		assert.Error(t, err, s)
	}
}

func TestFactsAreOrderedByGenerationThenTermThenIndex(t *testing.T) {
	first := Generation(1<<32 | 0xffffffff)
	second := first.After(1)
	assert.EqualValues(t, 2, second.Number())
	rising := []GroupState{
		{},
		{Master: ID{Generation: first}, Term: 1, Index: 9},
		{Master: ID{Generation: first}, Term: 2, Index: 3},
		{Master: ID{Generation: first}, Term: 2, Index: 4},
		{Master: ID{Generation: second}, Term: 1, Index: 1},
	}
	for i, a := range rising {
		for j, b := range rising {
			assert.Equal(t, cmp.Compare(i, j), a.Compare(b), "%d against %d", i, j)
		}
	}
}
