package client

import (
	"context"
	"crypto/sha1"
	"encoding/hex"
	"errors"
	"slices"
	"strconv"
	"strings"
)

// Script is a Lua script for [Client.Eval]. Make each once: any number of clients and goroutines may share it.
type Script struct {
	source, digest string
	readOnly       bool
}

// NewScript returns the script with this source. If its first line is "#!lua flags=no-writes",
// it counts as a read: it is sent again if its reply is lost, and a replica may run it.
func NewScript(source string) *Script {
	sum := sha1.Sum([]byte(source))
	flags, _ := scriptFlags(source)
	return &Script{source: source, digest: hex.EncodeToString(sum[:]), readOnly: slices.Contains(flags, "no-writes")}
}

// Eval runs a script on the node that owns its keys. It sends the script's digest, and the
// source only to a node that lacks it. The error is that of [Reply.Err].
func (c *Client) Eval(ctx context.Context, script *Script, keys []string, args ...string) (reply Reply, err error) {
	if script == nil {
		err = errors.New("shoal: the script is nil")
		return Reply{err: err}, err
	}
	byDigest, bySource := scriptCommands["evalsha"], scriptCommands["eval"]
	if script.readOnly {
		byDigest, bySource = scriptCommands["evalsha_ro"], scriptCommands["eval_ro"]
	}
	cmd := command{spec: byDigest, keys: keys}
	defer c.reportCommand("Eval", &cmd, c.begin(ctx, ""), &err)
	cmd.reach = c.reachOfScript(ctx, keys, script.source)

	words := slices.Concat([]string{cmd.spec.name, script.digest, strconv.Itoa(len(keys))}, keys, args)
	req := c.requestFor(cmd, words)
	c.router.Do(ctx, &req)
	if refusal, _ := errors.AsType[ServerError](failure(&req)); strings.HasPrefix(string(refusal), "NOSCRIPT No matching script.") {
		cmd.spec, words[0], words[1] = bySource, bySource.name, script.source
		req = c.requestFor(cmd, words)
		c.router.Do(ctx, &req)
	}
	reply = c.finish(ctx, cmd, &req)
	return reply, reply.Err()
}
