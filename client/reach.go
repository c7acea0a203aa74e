package client

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/shoal-cache/shoal/client/internal/resp"
	"github.com/shoal-cache/shoal/client/internal/route"
	"github.com/shoal-cache/shoal/slots"
)

// reach says which keys a command may write. The server reports a change to a local copy
// only after a while, so the client must itself distrust all that its command may have changed.
type reach uint8

const (
	namedKeys reach = iota
	wholeSlot       // that of its named keys
	anyKey
)

func (c *Client) reachOf(ctx context.Context, cmd command, args []string) reach {
	switch s := cmd.spec; {
	case s.readOnly:
		return namedKeys
	case s.name == "EVAL" && len(cmd.keys) > 0:
		return c.reachOfScript(ctx, cmd.keys, args[1])
	case s.runsScript: // with no keys, or with flags that only the server knows
		return anyKey
	case s.writes && len(cmd.keys) == 0: // such as FLUSHALL
		return anyKey
	default:
		return namedKeys
	}
}

func (c *Client) reachOfScript(ctx context.Context, keys []string, source string) reach {
	flags, declared := scriptFlags(source)
	switch {
	case slices.Contains(flags, "no-writes"):
		return namedKeys
	case len(keys) == 0, c.router.Standalone(), slices.Contains(flags, "allow-cross-slot-keys"):
		return anyKey
	case declared, c.keepsScriptsToSlot(ctx):
		return wholeSlot
	default:
		return anyKey
	}
}

// scriptFlags reads a first line such as "#!lua flags=no-writes,allow-oom".
func scriptFlags(source string) (flags []string, declared bool) {
	if !strings.HasPrefix(source, "#!") {
		return nil, false
	}
	line, _, _ := strings.Cut(source, "\n")
	for word := range strings.FieldsSeq(line) {
		if list, found := strings.CutPrefix(word, "flags="); found {
			flags = append(flags, strings.Split(list, ",")...)
		}
	}
	return flags, true
}

// keepsScriptsToSlot tells Shoal from Redis, where a script with no "#!" line may use every key of its node.
func (c *Client) keepsScriptsToSlot(ctx context.Context) bool {
	if known := c.scriptsKeepToSlot.Load(); known != nil {
		return *known
	}
	// Any node will do, and one shard's trouble must not delay a script on another.
	ctx, cancel := context.WithTimeout(ctx, copyTimeout)
	defer cancel()
	reply, err := c.router.Inquire(ctx, resp.Command("COMMAND", "INFO", "lease.get"))
	isShoal := reply.At(0).Kind == resp.Array
	if err == nil {
		c.scriptsKeepToSlot.Store(&isShoal)
	}
	return isShoal
}

// ran is wrote for a caller's own command.
func (c *Client) ran(ctx context.Context, err error, cmd command) error {
	slot := route.AnySlot
	if len(cmd.keys) > 0 {
		slot = slots.Of(cmd.keys[0])
	}
	switch {
	case cmd.reach == anyKey:
		c.lastWriteAnywhere.Store(int64(c.clock()))
		c.dropLocalCopies()
	case cmd.reach == wholeSlot && c.near != nil:
		c.near.DropSlot(slot)
	}
	keys := slices.Clip(cmd.keys)
	if cmd.reach != namedKeys && !errors.Is(err, ErrUnavailable) {
		for key := range c.options.Copies {
			if c.reaches(cmd.reach, slot, key) && !slices.Contains(cmd.keys, key) {
				keys = append(keys, key)
			}
		}
	}
	return c.wrote(ctx, err, keys...)
}

// reaches reports whether a command that was sent to the master of slot may have written key.
func (c *Client) reaches(r reach, slot int, key string) bool {
	if r == wholeSlot {
		return slots.Of(key) == slot
	}
	return slot == route.AnySlot || c.router.Master(slots.Of(key)) == c.router.Master(slot)
}
