package node

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTheBoundAddressIsAnnouncedWhenThereIsNoDoubt(t *testing.T) {
	for bind, want := range map[string]string{
		"127.0.0.1":               "127.0.0.1",
		"10.0.0.1":                "10.0.0.1",
		"127.0.0.1 -::1 10.0.0.1": "10.0.0.1",
		"127.0.0.1 -::1":          "",
		"127.0.0.1 -10.0.0.1":     "",
		"10.0.0.1 10.0.0.2":       "",
		"0.0.0.0":                 "",
		"* -::*":                  "",
	} {
		assert.Equal(t, want, boundIP(strings.Fields(bind)), bind)
	}
}
