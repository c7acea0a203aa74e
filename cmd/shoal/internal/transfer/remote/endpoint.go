// Package remote talks to a Redis, a Valkey or a Shoal, standalone or a cluster, for the commands that
// move data between them. Unlike package client it knows numbered databases, and gives access to the socket.
package remote

import (
	"cmp"
	"crypto/tls"
	"errors"
	"net"
	"net/url"
	"strings"
)

// Endpoint is a server, or any node of a cluster, with what it takes to log in.
type Endpoint struct {
	Addr           string
	User, Password string
	TLS            *tls.Config // nil for plain TCP
	// PasswordHint tells the user how to give a password, if the server wants one.
	PasswordHint string
}

// String leaves out the password, so an Endpoint is safe to print.
func (e Endpoint) String() string { return e.Addr }

// At returns another node of the same cluster.
func (e Endpoint) At(addr string) Endpoint {
	e.Addr = addr
	return e
}

// IsURL reports whether text is meant as a URL, be it a sound one or not.
func IsURL(text string) bool { return strings.Contains(text, "://") }

// ParseURL reads redis://[[USER]:PASSWORD@]HOST[:PORT], or rediss:// for TLS. Its errors
// repeat no part of the text, since any part of a mistyped URL may be the password.
func ParseURL(text string) (Endpoint, error) {
	const escapes = "In a password, write / as %2F, ? as %3F, # as %23, % as %25 and a space as %20"
	u, err := url.Parse(text)
	switch {
	case err != nil, u.RawQuery != "", u.Fragment != "", strings.Contains(u.Path, "@"), u.Hostname() == "":
		return Endpoint{}, errors.New("the URL is not of the form redis://USER:PASSWORD@HOST:PORT. " + escapes)
	case u.Scheme != "redis" && u.Scheme != "rediss":
		return Endpoint{}, errors.New("the URL must begin with redis:// or rediss://")
	case u.Path != "" && u.Path != "/" && u.Path != "/0":
		return Endpoint{}, errors.New("the URL must end after the port: all databases are copied, each to the one of its number")
	}
	e := Endpoint{Addr: net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "6379"))}
	if password, given := u.User.Password(); given {
		e.User, e.Password = u.User.Username(), password
	} else {
		e.Password = u.User.Username() // as redis-cli reads it
	}
	if u.Scheme == "rediss" {
		e.TLS = &tls.Config{}
	}
	return e, nil
}
