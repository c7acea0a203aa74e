// Package scripts tells INFO of the store's scripts and functions.
package scripts

import (
	"fmt"
	"strconv"

	"github.com/shoal-cache/shoal/node/internal/command"
	"github.com/shoal-cache/shoal/store"
)

// Family has no commands: those are the store's.
func Family(data *store.Store) command.Family {
	return command.Family{Info: []command.Section{
		{Title: "Memory", Write: func(i *command.Info) { infoMemory(i, data.ScriptStats()) }},
		{Title: "Stats", Write: func(i *command.Info) { infoStats(i, data.ScriptStats()) }},
	}}
}

func infoMemory(i *command.Info, s store.ScriptStats) {
	i.Size("used_memory_lua", s.EvalBytes)
	i.Int("used_memory_vm_eval", s.EvalBytes)
	i.Int("used_memory_scripts_eval", s.CachedBytes)
	i.Int("number_of_cached_scripts", s.Cached)
	i.Int("number_of_functions", s.Functions)
	i.Int("number_of_libraries", s.Libraries)
	i.Int("used_memory_vm_functions", s.InstanceBytes)
	i.Size("used_memory_vm_total", s.EvalBytes+s.InstanceBytes)
	i.Int("used_memory_functions", s.LibraryBytes)
	i.Size("used_memory_scripts", s.CachedBytes+s.LibraryBytes)
}

func infoStats(i *command.Info, s store.ScriptStats) {
	i.Int("evicted_scripts", s.Evicted)
	for n, long := range s.Long {
		kind := "script"
		if long.IsFunction {
			kind = "function"
		}
		i.Text("long_script"+strconv.Itoa(n), fmt.Sprintf("kind=%s,name=%.128s,running_ms=%d", kind, long.Name, long.Ran.Milliseconds()))
	}
}
