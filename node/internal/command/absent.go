package command

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/shoal-cache/shoal/protocol"
)

// absent holds the commands of Redis and Valkey that Shoal leaves out, each with what to tell whoever sends it.
var absent = func() map[string]string {
	reasons := map[string]string{}
	for names, reason := range map[string]string{
		"psync":                             "it has its own replication; shoal export --follow keeps a Redis up to date",
		"save bgsave lastsave bgrewriteaof": "shoal backup writes RDB files; with appendonly yes a node keeps and compacts its own files by itself",
		"replicaof slaveof failover":        "use CLUSTER REPLICATE and CLUSTER FAILOVER",
		"waitaof":                           "use WAIT, with appendfsync always",
		"lolwut":                            "INFO server gives its version",
		"vadd vcard vdim vemb vgetattr vinfo vismember vlinks vrandmember vrange vrem vsetattr vsim": "vector sets are a module, and it has none",
		"commandlog":  "use SLOWLOG",
		"delifeq":     "use DELEX with IFEQ",
		"clusterscan": "use SCAN on each master",
		"module":      "it has no modules",
		"trimslots":   "a slot's keys leave along with it",
		`arcount ardel ardelrange arget argetrange argrep arinfo arinsert arlastitems arlen
		armget armset arnext arop arring arscan arseek arset`: "it has no array type",
	} {
		for name := range strings.FieldsSeq(names) {
			reasons[name] = reason
		}
	}
	return reasons
}()

// absentSubcommands are likewise left out. Only ACL rules need to know them.
var absentSubcommands = strings.Fields(`
	client|capa client|import-source script|show
	cluster|cancelslotmigrations cluster|count-failure-reports cluster|flushslot cluster|getslotmigrations
	cluster|links cluster|migrateslots cluster|syncslots
	commandlog|get commandlog|help commandlog|len commandlog|reset
	module|help module|list module|load module|loadex module|unload`)

// Absent names the commands and subcommands of Redis and Valkey that Shoal leaves out.
func Absent() []string { return slices.AppendSeq(slices.Clone(absentSubcommands), maps.Keys(absent)) }

// unknownCommand begins as Redis's error does, since clients look for that.
func unknownCommand(args [][]byte) protocol.Error {
	const shown = 128
	text := fmt.Sprintf("ERR unknown command '%.*s'", shown, args[0])
	if reason := absent[strings.ToLower(string(args[0][:min(len(args[0]), MaxName)]))]; reason != "" {
		return protocol.Error(text + ", which is not supported by Shoal: " + reason)
	}
	if len(args) == 1 {
		return protocol.Error(text)
	}
	var list []byte
	for _, arg := range args[1:] {
		if len(list) >= shown {
			break
		}
		list = fmt.Appendf(list, "'%.*s' ", shown-len(list), arg)
	}
	return protocol.Error(text + ", with args beginning with: " + string(list))
}
