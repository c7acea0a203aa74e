package client

import (
	"errors"
	"strconv"

	"github.com/shoal-cache/shoal/client/internal/resp"
	"github.com/shoal-cache/shoal/client/internal/route"
)

// Reply is the answer to one command of [Client.Do] or [Client.Pipeline].
type Reply struct {
	value resp.Value
	err   error
}

func replyTo(req *route.Request) Reply { return Reply{req.Reply, req.Err} }

// Err returns why the command failed, or nil. An error reply is a [ServerError].
func (r Reply) Err() error {
	if r.err == nil && r.value.Kind == resp.Error {
		return ServerError(r.value.Bytes)
	}
	return r.err
}

// IsNull reports whether the server answered null, as for a missing key.
func (r Reply) IsNull() bool { return r.err == nil && r.value.Kind == resp.Null }

// Text returns a string or number as text. For a null it returns [ErrMiss].
func (r Reply) Text() (string, error) {
	switch {
	case r.Err() != nil:
		return "", r.Err()
	case r.value.Kind == resp.Null:
		return "", ErrMiss
	case r.value.Kind == resp.Int:
		return strconv.FormatInt(r.value.Int, 10), nil
	case r.value.Kind == resp.Text:
		return r.value.String(), nil
	default:
		return "", errors.New("shoal: the reply is a list, not a single value")
	}
}

// Int returns an integer, or a string that spells one. Booleans are 1 and 0.
// For a null it returns [ErrMiss].
func (r Reply) Int() (int64, error) {
	text, err := r.Text()
	if err != nil {
		return 0, err
	}
	return strconv.ParseInt(text, 10, 64)
}

// Float returns a number, or a string that spells one. For a null it returns
// [ErrMiss].
func (r Reply) Float() (float64, error) {
	text, err := r.Text()
	if err != nil {
		return 0, err
	}
	return strconv.ParseFloat(text, 64)
}

// List returns the elements of an array or a set, or those of a map as key,
// value, key, value. For a null it returns [ErrMiss].
func (r Reply) List() ([]Reply, error) {
	switch {
	case r.Err() != nil:
		return nil, r.Err()
	case r.value.Kind == resp.Null:
		return nil, ErrMiss
	case r.value.Kind != resp.Array:
		return nil, errors.New("shoal: the reply is a single value, not a list")
	}
	list := make([]Reply, len(r.value.Elems))
	for i, elem := range r.value.Elems {
		list[i].value = elem
	}
	return list, nil
}
