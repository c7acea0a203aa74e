package clusterwide

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAChangeWithoutEditsDoesNotSucceed(t *testing.T) {
	var s Store
	s.entries.Store(&Entries{})
	_, err := s.draft(func(Entries) ([]Edit, error) { return nil, nil }, 1)
	assert.ErrorIs(t, err, errNoEdits)
}
