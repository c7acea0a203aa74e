package manifest

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const sample = `{"format": "shoal-backup", "version": 1, "began": "2026-01-02T03:04:05Z", "finished": "2026-01-02T03:04:06Z", "files": [
{"name": "a.rdb", "shard": "s1", "slots": [[0, 99]], "keys": 1, "bytes": 3, "xxh64": "44bc2cf5ad770999"},
{"name": "b.rdb", "shard": "s2", "slots": [[100, 16383]], "keys": 0, "bytes": 0, "xxh64": "ef46db3751d8e999"}]}`

func TestManifestTellsAWholeBackup(t *testing.T) {
	dir := t.TempDir()
	put := func(name, text string) {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	_, err := Read(dir)
	require.ErrorIs(t, err, ErrMissing)

	written, err := parse([]byte("\ufeff" + strings.ReplaceAll(sample, "\n", "\r\n")))
	require.NoError(t, err)
	require.NoError(t, written.Write(dir))
	m, err := Read(dir)
	require.NoError(t, err)
	assert.Equal(t, written, m)

	put("a.rdb", "abc")
	assert.ErrorContains(t, m.Check(dir), "not whole")
	put("b.rdb", "")
	assert.NoError(t, m.Check(dir))
	put("a.rdb", "abd")
	assert.ErrorContains(t, m.Check(dir), "a.rdb is damaged: its checksum")
	put("a.rdb", "ab")
	assert.ErrorContains(t, m.Check(dir), "it has 2 bytes")
}

func TestBadManifestsAreRefused(t *testing.T) {
	for _, c := range []struct{ from, to, want string }{
		{`"version": 1`, `"version": 2`, "format version 2"},
		{`shoal-backup`, `other`, "not the manifest"},
		{`]}`, ``, "damaged"},
		{`a.rdb`, `../a.rdb`, "not the name of a file"},
		{`a.rdb`, `b.rdb`, "twice"},
		{`[0, 99]`, `[0, 98]`, "1 slots are in none"},
		{`[0, 99]`, `[0, 100]`, "in two files"},
		{`16383`, `16384`, "not a range"},
	} {
		_, err := parse([]byte(strings.Replace(sample, c.from, c.to, 1)))
		assert.ErrorContains(t, err, c.want)
	}
}
