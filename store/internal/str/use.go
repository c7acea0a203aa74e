package str

import (
	"slices"

	"github.com/shoal-cache/shoal/store/internal/core"
	"github.com/shoal-cache/shoal/store/internal/use"
)

// namesCondition reports whether an argument is an option that compares the old value.
func namesCondition(arg []byte) bool {
	return core.Is(arg, "ifeq") || core.Is(arg, "ifne") || core.Is(arg, "ifdeq") || core.Is(arg, "ifdne")
}

// setUse takes a value that looks like an option for one, as Redis does. That never asks for too little.
func setUse(args [][]byte) use.Flags {
	switch options := args[3:]; {
	case slices.ContainsFunc(options, func(arg []byte) bool { return core.Is(arg, "get") }):
		return use.RW | use.Access | use.Update
	case slices.ContainsFunc(options, namesCondition):
		return use.RW | use.Update
	}
	return use.OW | use.Update
}

func delExUse(args [][]byte) use.Flags {
	if slices.ContainsFunc(args[2:], namesCondition) {
		return use.RW | use.Delete
	}
	return use.RM | use.Delete
}
