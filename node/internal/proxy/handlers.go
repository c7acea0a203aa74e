package proxy

import (
	"strings"

	"github.com/shoal-cache/shoal/node/internal/command"
	"github.com/shoal-cache/shoal/protocol"
)

// handler runs a command that needs more than one owner, or more than this node's own answer.
type handler struct {
	scope scope
	// run writes one reply to out, or returns it as an error.
	run func(s *Session, r *request, out *protocol.Writer) error
}

// scope says which keys a handler concerns.
type scope uint8

const (
	noKeys scope = iota
	// oneDatabase is all keys of the client's. Above database 0 one owner has them, and the handler is not needed.
	oneDatabase
	allDatabases
)

const errNoCluster protocol.Error = "ERR This instance has cluster support disabled"

func refusing(why protocol.Error) handler {
	return handler{run: func(*Session, *request, *protocol.Writer) error { return why }}
}

// handlersFor lists the commands that have a handler. Any other goes to the owner of its keys. Without
// keys it goes to some master if it uses data, and otherwise runs on the entry node.
func handlersFor(table *command.Table) map[*command.Command]*handler {
	handlers := map[*command.Command]*handler{}
	for names, h := range map[string]handler{
		"multi":           {run: (*Session).multi},
		"watch":           {run: (*Session).watch},
		"unwatch":         {run: (*Session).unwatch},
		"spublish":        {run: (*Session).publishInShard},
		"client|tracking": {run: (*Session).clientTracking},

		"dbsize":    {oneDatabase, (*Session).dbSize},
		"keys":      {oneDatabase, (*Session).listKeys},
		"scan":      {oneDatabase, (*Session).scan},
		"randomkey": {oneDatabase, (*Session).randomKey},
		"flushdb":   {oneDatabase, (*Session).flush},
		"flushall":  {allDatabases, (*Session).flush},
		"wait":      {run: (*Session).waitForReplicas},

		"function|load function|delete function|flush function|restore": {run: (*Session).changeLibraries},
		"function|stats":              {run: (*Session).functionStats},
		"function|list function|dump": {run: (*Session).onAnyMaster},
		"script|kill function|kill":   {run: (*Session).killScript},
		"script|load":                 {run: (*Session).loadScript},
		"script|flush config|set config|resetstat config|rewrite": {run: (*Session).onEveryNode},
		"acl|setuser acl|deluser acl|save acl|load":               {run: (*Session).onEveryNode},

		"info":                      {run: (*Session).info},
		"role":                      {run: (*Session).role},
		"readonly readwrite asking": refusing(errNoCluster),
		"migrate":                   refusing("ERR MIGRATE is not supported on a proxy port: use DUMP and RESTORE"),
	} {
		for name := range strings.FieldsSeq(names) {
			cmd := table.Named(name)
			if cmd == nil {
				panic("proxy: there is no command " + name)
			}
			handlers[cmd] = &h
		}
	}
	noCluster := refusing(errNoCluster)
	for name, cmd := range table.Named("cluster").Subs {
		if name != "hotkeys" { // it is Shoal's own, and names no node
			handlers[cmd] = &noCluster
		}
	}
	return handlers
}
