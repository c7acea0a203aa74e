package command

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/shoal-cache/shoal/store"
)

// Every test that starts a node thereby checks the node's own rows too.
func TestAnAbsentCommandCannotBeDeclared(t *testing.T) {
	var table Table
	assert.NotPanics(t, func() { table.AddStored(store.Commands()...) })
	assert.PanicsWithValue(t, "command: lolwut is declared, and also listed in absent.go", func() {
		table.Add(Family{Rows: []Row{New("lolwut", 3, 0, "server", "", OK)}})
	})
}
