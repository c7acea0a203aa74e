package script

import (
	"strings"

	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store/internal/core"
)

const errNotBusy protocol.Error = "NOTBUSY No scripts in execution right now."

// container returns the command whose KILL stops a kind of script.
func (k kind) container() string { return [...]string{evaluated: "SCRIPT", function: "FUNCTION"}[k] }

func (k kind) errBusy() protocol.Error {
	return protocol.Error("BUSY Redis is busy running a script. You can only call " + k.container() + " KILL or SHUTDOWN NOSAVE.")
}

func (k kind) errUnkillable() protocol.Error {
	return protocol.Error("UNKILLABLE The script has already written. Wait for it to end, " +
		"or stop it with " + k.container() + " KILL FORCE, which keeps the writes that it has made.")
}

func kill(k kind) core.Handler {
	return func(tx *core.Tx, args [][]byte) error {
		force := len(args) == 3 && core.Is(args[2], "force")
		if len(args) > 2 && !force {
			return protocol.WrongArity(strings.ToLower(k.container()) + "|kill")
		}
		tx.Out.OK()
		return engineOf(tx.DB()).kill(k, force)
	}
}

// kill stops the slow scripts of a kind, but for those that have written unless it is forced.
func (e *engine) kill(k kind, force bool) (err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	found, otherwise := false, errNotBusy
	for m := range e.slow {
		if its := m.job.script.kind(); its != k {
			otherwise = its.errBusy() // which names the command to use
			continue
		}
		if found = true; force {
			m.state.Store(killed)
		} else if !m.state.CompareAndSwap(reading, killed) && m.state.Load() == writing {
			err = k.errUnkillable()
		}
	}
	if !found {
		return otherwise
	}
	return err
}
