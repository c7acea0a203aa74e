package link

import (
	"encoding/hex"
	"errors"
	"slices"
	"strings"
)

// This file lets a cluster change its secret one node at a time.
//
// Meanwhile a Guard holds its former secrets too, of which "none" may be one. It takes a
// proof of any, and calls with one after the other. The oldest goes first, since
// all nodes are likely to have that. The first release needs to know nothing of this.

// Keeping returns a Guard that also accepts and uses the former ones, oldest first.
func (g Guard) Keeping(former ...*Guard) *Guard {
	g.former = former
	return &g
}

// ChangeID names the change from a Guard's oldest secret to its latest. It tells no more of them than a sealed packet does.
func (g *Guard) ChangeID() string { return hex.EncodeToString(g.mac("change", g.all()[0].key)) }

// all returns a Guard for each secret, the latest last.
func (g *Guard) all() []*Guard { return append(slices.Clip(g.former), g) }

// suiting returns the guards against which a caller's proof is checked. There is at least one.
func (g *Guard) suiting(h hello) []*Guard {
	guards := slices.DeleteFunc(slices.Clone(g.all()), func(each *Guard) bool { return h.Secret != (each.key != nil) })
	if h.Latest || len(guards) == 0 {
		return []*Guard{g}
	}
	return guards
}

// isMismatch reports whether another secret might have got a call through.
func isMismatch(err error) bool {
	if err == nil {
		return false
	}
	text := err.Error() // a refusal arrives as text
	return errors.Is(err, errSecret) || strings.HasSuffix(text, refusalOneSecret) || strings.HasSuffix(text, refusalNotLocal)
}
