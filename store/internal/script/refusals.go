package script

import (
	"slices"
	"strings"
)

// refusals are the codes by which a node says that it has not applied a command. Clients send it again.
var refusals = []string{"MOVED", "ASK", "TRYAGAIN", "CLUSTERDOWN", "MASTERDOWN", "READONLY", "LOADING", "BUSY", "MISCONF", "NOSCRIPT"}

// afterWrite returns the reply for an error of a script that has written or published, which must not pass
// for a refusal. A bare "ERR " in front would not do, since go-redis and rueidis look past that.
func afterWrite(text string) string {
	code := strings.TrimPrefix(text, "ERR ")
	if end := strings.IndexAny(code, " \r\n"); end >= 0 { // a line break is sent as a space
		code = code[:end]
	}
	if slices.Contains(refusals, code) {
		return "ERR The script has written, and then failed with: " + text
	}
	return text
}
