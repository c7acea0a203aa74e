package migrate

import (
	"math"
	"net"
	"time"

	"github.com/shoal-cache/shoal/node/internal/command"
	"github.com/shoal-cache/shoal/protocol"
)

// The places of the arguments: MIGRATE host port key database timeout [options].
const hostAt, portAt, keyAt, databaseAt, timeoutAt, optionsAt = 1, 2, 3, 4, 5, 6

// Request is a MIGRATE command. It holds parts of the arguments.
type Request struct {
	Host, Port string
	Keys       [][]byte
	Copy       bool

	replace  bool
	database []byte        // the target's
	login    [][]byte      // the arguments of AUTH, if any
	timeout  time.Duration // for each step of the talk with the target
}

func (r *Request) addr() string { return net.JoinHostPort(r.Host, r.Port) }

// loginArgs returns how many arguments follow an option that logs in, or 0 for any other.
func loginArgs(option []byte) int {
	switch {
	case command.Is(option, "auth"):
		return 1
	case command.Is(option, "auth2"):
		return 2
	}
	return 0
}

// FindKeys appends the places of the keys.
func FindKeys(dst []int, args [][]byte) []int {
	for i := optionsAt; i < len(args); i += 1 + loginArgs(args[i]) {
		if command.Is(args[i], "keys") {
			for i++; i < len(args); i++ {
				dst = append(dst, i)
			}
			return dst
		}
	}
	return append(dst, keyAt)
}

// Parse reads a command that has enough arguments.
func Parse(args [][]byte) (*Request, error) {
	r := &Request{Host: string(args[hostAt]), Port: string(args[portAt]), Keys: args[keyAt : keyAt+1], database: args[databaseAt]}
	for options := args[optionsAt:]; len(options) > 0; {
		option, rest := options[0], options[1:]
		switch n := loginArgs(option); {
		case command.Is(option, "copy"):
			r.Copy = true
		case command.Is(option, "replace"):
			r.replace = true
		case n > 0 && n <= len(rest):
			r.login, rest = rest[:n], rest[n:]
		case !command.Is(option, "keys"):
			return nil, protocol.ErrSyntax
		case len(args[keyAt]) > 0:
			return nil, protocol.Error("ERR When using MIGRATE KEYS option, the key argument must be set to the empty string")
		default:
			r.Keys, rest = rest, nil
		}
		options = rest
	}
	milliseconds, isInt := protocol.ParseInt(args[timeoutAt])
	if _, isDatabase := protocol.ParseInt(r.database); !isInt || !isDatabase {
		return nil, protocol.ErrNotInteger
	}
	if r.timeout = time.Duration(min(milliseconds, math.MaxInt32)) * time.Millisecond; milliseconds <= 0 {
		r.timeout = time.Second
	}
	return r, nil
}
