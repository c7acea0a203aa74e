// Package script holds EVAL, SCRIPT, FCALL and FUNCTION.
//
// A script runs on its client's goroutine, in the unit of its command, so scripts on
// different slots run side by side. Replicas get its effects and never see it.
//
// A function is a script that a library has registered. Libraries are replicated, as the
// keyspace's Annex. Its lock is held for every call, so functions run one at a time.
package script

import (
	"sync/atomic"

	"github.com/shoal-cache/shoal/store/internal/script/internal/vm"
)

// script is what EVAL or FCALL runs.
type script struct {
	name     string // its SHA-1, unless it is a function
	declared bool   // it is a function, or begins with #!lua
	flags    flags
	coolOff  coolOff // since a replica stopped it

	// For EVAL.
	source  string
	program *vm.Program
	used    atomic.Bool // since eviction last passed it

	// For FCALL.
	library     *library
	description string
	described   bool
}

func newFunction(of *library, name string) *script {
	return &script{name: name, declared: true, library: of}
}

// kind says which command runs a script, and so which stops it.
type kind uint8

const (
	evaluated kind = iota
	function
	kindCount
)

func (s *script) kind() kind {
	if s.library != nil {
		return function
	}
	return evaluated
}
