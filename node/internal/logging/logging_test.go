package logging

import (
	"bytes"
	"errors"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheFileFollowsItsPath(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "logs")
	require.NoError(t, os.Mkdir(dir, 0o700))
	path := filepath.Join(dir, "log")
	f, err := Open(path)
	require.NoError(t, err)
	defer f.Close()
	for _, step := range []struct {
		name       string
		rotate     func() error
		path, want string
	}{
		{"moved", func() error { return os.Rename(path, path+".1") }, path, "x"},
		{"replaced", func() error {
			return errors.Join(os.Rename(path, path+".2"), os.WriteFile(path, []byte("new "), 0o600))
		}, path, "new x"},
		{"truncated", func() error { return os.Truncate(path, 0) }, path, "x"},
		{"cannot be made again", func() error { return os.Rename(dir, dir+".1") }, filepath.Join(dir+".1", "log"), "xx"},
	} {
		require.NoError(t, step.rotate())
		_, err := f.Write([]byte("x"))
		require.NoError(t, err)
		text, err := os.ReadFile(step.path)
		require.NoError(t, err)
		assert.Equal(t, step.want, string(text), step.name)
	}
}

func TestTheFormatMayChangeAtAnyTime(t *testing.T) {
	var out bytes.Buffer
	wantJSON := false
	logger := slog.New(Handler(&out, slog.LevelInfo, func() bool { return wantJSON })).With("shard", 1)
	logger.Info("first")
	wantJSON = true
	logger.Info("second", "took", time.Second, "key", []byte("a\n\""), "addr", &net.TCPAddr{IP: net.IPv6loopback, Port: 1}, "error", os.ErrClosed)
	assert.Contains(t, out.String(), "msg=first shard=1\n{")
	assert.Contains(t, out.String(), `"msg":"second","shard":1,"took":"1s","key":"a\n\"","addr":"[::1]:1","error":"file already closed"}`)
}
