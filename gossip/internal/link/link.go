// Package link shares one TCP port among all that peers say to each other.
//
// A connection opens with a hello that names the version, the service, the
// caller and the node that it wants. Another node at that address refuses it,
// so a recycled address is never mistaken for its old owner.
//
// Both ends also say when they started. If both do, the answering end sends a
// Verdict once the caller has proved itself, so that neither a stranger's hello
// nor a stranger's answer can have a node taken for a twin.
package link

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"syscall"
	"time"
)

const (
	version = 1
	// These bound what strangers can cost.
	maxGreetings = 4096
	helloLimit   = 1 << 10
	helloTimeout = 5 * time.Second
)

type hello struct {
	Version int    `json:"shoal"`
	Service string `json:"service"`
	From    string `json:"from"`
	To      string `json:"to,omitempty"` // empty for whoever is there
	TLS     bool   `json:"tls,omitempty"`
	Secret  bool   `json:"secret,omitempty"`
	Boot    uint64 `json:"boot,omitempty"`
	// Tentative says that a mismatch of secrets is no news: the caller is changing its own.
	Tentative bool `json:"tentative,omitempty"`
	// Latest asks that the caller's proof be checked against no former secret.
	Latest bool `json:"latest,omitempty"`
	// Inquiry is set if the caller wants nothing but the welcome.
	Inquiry *Inquiry `json:"inquiry,omitempty"`
}

type welcome struct {
	Node    string `json:"node"`
	Refusal string `json:"refusal,omitempty"`
	Boot    uint64 `json:"boot,omitempty"`
}

// Process is one start of a node.
type Process struct {
	Node string
	Boot uint64 // 0 for the first release, which does not say
}

// Verdict is what the answering node makes of the caller's claim to its id.
type Verdict struct {
	// KnownBoot is the start of the caller's node that it has on record, if any.
	KnownBoot uint64 `json:"known_boot,omitempty"`
	// Twin is where another process answers with the caller's id. The caller is then refused.
	Twin string `json:"twin,omitempty"`
}

// Inquiry asks who answers at a node's address, because another process claims its id.
type Inquiry struct {
	// KnownBoot is the start of the node that the caller expects there.
	KnownBoot uint64 `json:"known_boot"`
	// Twin is where the other process is.
	Twin string `json:"twin"`
}

// refusal is a "no" from a node that does answer. It counts as syscall.ECONNREFUSED,
// since the node that was wanted is as unavailable as when nothing listens.
type refusal string

func (r refusal) Error() string { return string(r) }
func (refusal) Unwrap() error   { return syscall.ECONNREFUSED }

// TwinError refuses a caller because another process answers with its id.
type TwinError struct{ Verdict }

func (e TwinError) Error() string { return "another node with this node's id answers at " + e.Twin }
func (TwinError) Unwrap() error   { return refusal("the caller is a twin") }

// Silent reports whether an error says no more than that the other end did not answer.
func Silent(err error) bool {
	if _, refused := errors.AsType[refusal](err); refused {
		return false
	}
	if _, fromSystem := errors.AsType[syscall.Errno](err); fromSystem {
		return true
	}
	if netErr, ok := errors.AsType[net.Error](err); ok && netErr.Timeout() {
		return true
	}
	for _, ended := range []error{io.EOF, io.ErrUnexpectedEOF, io.ErrClosedPipe, net.ErrClosed, context.Canceled} {
		if errors.Is(err, ended) {
			return true
		}
	}
	return false
}

// Write sends v as JSON behind its length.
func Write[T any](w io.Writer, v T) error {
	body, err := json.Marshal(v)
	if err != nil {
		return err
	}
	_, err = w.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(body))), body...))
	return err
}

// Read reads what Write sent, if it is no longer than limit.
func Read[T any](r io.Reader, limit int64) (v T, err error) {
	var size uint32
	if err := binary.Read(r, binary.BigEndian, &size); err != nil {
		return v, err
	}
	if int64(size) > limit {
		return v, fmt.Errorf("a message of %d bytes is over the limit of %d", size, limit)
	}
	body, err := io.ReadAll(io.LimitReader(r, int64(size)))
	if err != nil {
		return v, err
	}
	if len(body) < int(size) {
		return v, io.ErrUnexpectedEOF
	}
	return v, json.Unmarshal(body, &v)
}

// readGreeting reads the first message of a connection, whose other end may be any program.
func readGreeting[T hello | welcome](conn net.Conn) (T, error) {
	v, err := Read[T](conn, helloLimit)
	if err != nil && !Silent(err) {
		err = fmt.Errorf("the other end does not speak Shoal's peer protocol: %w", err)
	}
	return v, err
}
