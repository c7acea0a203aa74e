package statefile

import (
	"bytes"
	"log/slog"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAFileThatCannotBeUsedIsKeptAside(t *testing.T) {
	for text, cause := range map[string]string{
		`{"version":2,"value":[1]}`:     "it has version 2, and this build reads version 1",
		`{"version":1,"value":[1,`:      "unexpected end",
		`{"version":1,"value":[1,"a"]}`: "cannot unmarshal",
	} {
		var log bytes.Buffer
		place := Place{Dir: t.TempDir(), Logger: slog.New(slog.NewTextHandler(&log, nil))}
		require.NoError(t, os.WriteFile(filepath.Join(place.Dir, "f"), []byte(text), 0o600))
		file, value := Open[[]int](place, "f", 1)
		assert.Empty(t, value)
		assert.Contains(t, log.String(), cause)

		require.True(t, file.Save([]int{7}))
		_, value = Open[[]int](place, "f", 1)
		assert.Equal(t, []int{7}, value)
		kept, err := os.ReadFile(filepath.Join(place.Dir, "f.unread"))
		require.NoError(t, err)
		assert.Equal(t, text, string(kept))
	}
}
