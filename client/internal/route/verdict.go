package route

import (
	"crypto/tls"
	"errors"
	"net"
	"strconv"
	"strings"

	"github.com/shoal-cache/shoal/client/internal/pipe"
	"github.com/shoal-cache/shoal/client/internal/resp"
	"github.com/shoal-cache/shoal/slots"
)

// action is what the result of one attempt calls for.
type action uint8

const (
	deliver action = iota // the reply is the answer, even if it is an error
	moved
	ask
	retry    // not applied, or harmless to repeat
	unknown  // a write that may have been applied
	reject   // not applied, and trying again cannot help
	sendBare // a script was not applied, and may fare better without its transaction
)

type verdict struct {
	action action
	cause  error
	slot   int    // of moved and ask
	addr   string // likewise
}

// judge holds the whole retry policy. from is the address that was asked.
func judge(result *pipe.Result, write bool, from string) verdict {
	if err := result.Err; err != nil {
		switch {
		case write && result.Sent:
			return verdict{action: unknown, cause: err}
		case permanent(err):
			return verdict{action: reject, cause: err}
		default:
			return verdict{action: retry, cause: err}
		}
	}
	if result.Reply.Kind != resp.Error {
		return verdict{}
	}
	text := result.Reply.String()
	code, rest, _ := strings.Cut(text, " ")
	v := verdict{cause: errors.New(text)}
	switch code {
	case "MOVED", "ASK":
		number, target, _ := strings.Cut(rest, " ")
		slot, err := strconv.Atoi(number)
		addr, valid := Address(target, from)
		if err != nil || slot < 0 || slot >= slots.Count || !valid {
			break
		}
		v.action, v.slot, v.addr = moved, slot, addr
		if code == "ASK" {
			v.action = ask
		}
	case "TRYAGAIN", "CLUSTERDOWN", "READONLY", "LOADING", "MASTERDOWN":
		v.action = retry
	case "TIMEOUT":
		v.action = retry
		if write {
			v.action = unknown
		}
	}
	return v
}

// permanent recognises a closed client, wrong credentials, and a database that the server lacks.
func permanent(err error) bool {
	if refusal, ok := errors.AsType[pipe.Refusal](err); ok {
		code, reason, _ := strings.Cut(string(refusal), " ")
		noDatabase := strings.HasPrefix(reason, "SELECT is not allowed") || strings.HasPrefix(reason, "DB index")
		return code == "WRONGPASS" || code == "NOAUTH" || code == "NOPERM" || noDatabase
	}
	var untrusted *tls.CertificateVerificationError
	return errors.Is(err, ErrClosed) || errors.As(err, &untrusted)
}

// Address makes a "host:port" fit to dial that the node at from has named.
func Address(named, from string) (addr string, valid bool) {
	colon := strings.LastIndexByte(named, ':') // an IPv6 host comes without brackets
	if colon < 0 {
		return "", false
	}
	return address(named[:colon], named[colon+1:], from), true
}

// address joins a host and port named by the node at from. A node that does not
// know the host leaves it out, and means its own.
func address(host, port, from string) string {
	if host == "" || host == "?" {
		host, _, _ = net.SplitHostPort(from)
	}
	return net.JoinHostPort(strings.Trim(host, "[]"), port)
}
