package command

import (
	"errors"

	"github.com/shoal-cache/shoal/protocol"
)

// This file holds what many handlers need to read arguments and write replies.

func toLower(c byte) byte {
	if 'A' <= c && c <= 'Z' {
		return c + ('a' - 'A')
	}
	return c
}

// Is reports whether arg is word, which is in lower case, in any letter case.
func Is(arg []byte, word string) bool {
	if len(arg) != len(word) {
		return false
	}
	for i, c := range arg {
		if toLower(c) != word[i] {
			return false
		}
	}
	return true
}

// Texts returns copies of arguments.
func Texts(args [][]byte) []string {
	list := make([]string, len(args))
	for i, arg := range args {
		list[i] = string(arg)
	}
	return list
}

// OK is the handler that answers OK, and how others end.
func OK(c Call, _ [][]byte) error {
	c.Out().OK()
	return nil
}

// WriteStrings writes bulk strings, with nothing around them.
func WriteStrings(out *protocol.Writer, texts ...string) {
	for _, text := range texts {
		out.BulkString(text)
	}
}

// WriteList writes an array of bulk strings.
func WriteList(out *protocol.Writer, list []string) {
	out.Array(len(list))
	WriteStrings(out, list...)
}

// WriteInt writes a pair of a map.
func WriteInt(out *protocol.Writer, name string, n int64) {
	out.BulkString(name)
	out.Int(n)
}

// ErrorText returns the reply for an error that a Handler has returned.
func ErrorText(err error) string {
	if reply, ok := errors.AsType[protocol.Error](err); ok {
		return string(reply)
	}
	return "ERR " + err.Error()
}

// Mode is how HELLO and INFO say whether a node is in a cluster.
func Mode(clustered bool) string {
	if clustered {
		return "cluster"
	}
	return "standalone"
}
