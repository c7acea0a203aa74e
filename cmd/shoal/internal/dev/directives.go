package dev

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/shoal-cache/shoal/node"
)

// ownDirectives are those that differ between the nodes, or would undo the way in which they are joined.
var ownDirectives = []string{
	"bind", "dir", "logfile", "pprof-port", "join", "cluster-enabled", "cluster-masters", "cluster-replicas", "cluster-port",
	"cluster-announce-port", "cluster-announce-tls-port", "cluster-announce-bus-port", "tls-port", "proxy-tls-port",
}

// checkDirectives finds what is wrong with them before any node starts. It returns the default user's password, if they give one.
func (o Options) checkDirectives() (password string, err error) {
	parsed, err := node.ParseArgs(o.Directives)
	if err != nil {
		return "", err
	}
	if parsed.ConfigFile != "" {
		return "", fmt.Errorf("unexpected argument %q: directives begin with --", parsed.ConfigFile)
	}
	for _, name := range slices.Sorted(maps.Keys(parsed.Directives)) {
		if slices.Contains(ownDirectives, name) {
			return "", fmt.Errorf("--%s is for shoal dev to choose; see shoal dev --help, or run each node with shoal serve", name)
		}
	}
	if err := node.Check(parsed); err != nil {
		return "", err
	}
	if password, given := parsed.Directives["requirepass"]; given {
		return password, nil
	}
	if file := parsed.Directives["requirepass-file"]; file != "" {
		text, err := os.ReadFile(file)
		return strings.Trim(string(text), "\r\n\ufeff"), err
	}
	return os.Getenv("SHOAL_REQUIREPASS"), nil
}
