package script

import (
	"bytes"
	"slices"
	"strings"

	"github.com/shoal-cache/shoal/store/internal/core"
)

// flags are what a script's first line, or the registration of a function, declares.
// The numbers are part of the format of libraries.
type flags uint8

const (
	noWrites flags = 1 << iota
	allowOOM
	allowStale // it has no effect: a replica that has lost its master goes on serving reads
	noCluster
	allowCrossSlotKeys
)

// flagNames are in the order of the flags.
var flagNames = []string{"no-writes", "allow-oom", "allow-stale", "no-cluster", "allow-cross-slot-keys"}

// flagNamed returns 0 if there is no such flag.
func flagNamed(name string) flags {
	if i := slices.Index(flagNames, name); i >= 0 {
		return 1 << i
	}
	return 0
}

func (f flags) has(flag flags) bool { return f&flag != 0 }

func (f flags) names() (names []string) {
	for i, name := range flagNames {
		if f.has(1 << i) {
			names = append(names, name)
		}
	}
	return names
}

const shebang = "#!"

// parseShebang reads the first line of a script for EVAL.
func parseShebang(line string) (declared flags, err error) {
	words := strings.Fields(line)
	if words[0] != shebang+"lua" {
		return 0, core.Errorf("Unexpected engine in script shebang: %.128s", words[0])
	}
	for _, option := range words[1:] {
		names, found := strings.CutPrefix(option, "flags=")
		if !found {
			return 0, core.Errorf("Unknown lua shebang option: %.128s", option)
		}
		for name := range strings.SplitSeq(names, ",") {
			flag := flagNamed(name)
			if flag == 0 && name != "" {
				return 0, core.Errorf("Unexpected flag in script shebang: %.128s", name)
			}
			declared |= flag
		}
	}
	return declared, nil
}

// peekFlags returns the flags of a script that may not be compiled yet, or be sound.
func peekFlags(source []byte) flags {
	if !bytes.HasPrefix(source, []byte(shebang)) || len(source) > maxSource {
		return 0
	}
	line, _, _ := bytes.Cut(source, []byte("\n"))
	declared, _ := parseShebang(string(line))
	return declared
}

// admit refuses a script whose flags do not suit the command or the node.
func (s *script) admit(tx *core.Tx, readOnly bool) error {
	switch {
	case s.flags.has(noCluster) && tx.Env().Slots != nil && !tx.Env().Proxied:
		return core.Errorf("Can not run script on cluster, 'no-cluster' flag is set.")
	case !s.declared || s.flags.has(noWrites):
		return nil
	case readOnly:
		return core.Errorf("Can not execute a script with write flag using *_ro command.")
	case tx.Env().Replica:
		return tx.LeaveToMaster()
	case tx.Full() && !s.flags.has(allowOOM):
		return core.ErrOOM
	}
	return nil
}

// crossesSlots reports whether a call with so many keys may use every slot that the node serves.
func (s *script) crossesSlots(keys int) bool {
	return s.flags.has(allowCrossSlotKeys) || !s.declared && keys == 0
}
