// Package redact keeps users' data out of a log.
//
// Such data never goes into a message. It goes into an attribute with one of the names in
// userData, or comes as a command's error, which may quote a key or a value.
package redact

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"

	"github.com/shoal-cache/shoal/protocol"
)

const mark = "*redacted*"

// userData are the attributes for a key, for what a script says, and for the name of a client or a function.
var userData = []string{"key", "text", "name", "function"}

// Handler returns a handler that passes records on to next, without users' data while hiding reports true.
func Handler(next slog.Handler, hiding func() bool) slog.Handler { return handler{next, hiding} }

type handler struct {
	slog.Handler
	hiding func() bool
}

func (h handler) Handle(ctx context.Context, r slog.Record) error {
	if !h.hiding() {
		return h.Handler.Handle(ctx, r)
	}
	clean := slog.NewRecord(r.Time, r.Level, r.Message, r.PC)
	for attr := range r.Attrs {
		clean.AddAttrs(hide(attr))
	}
	return h.Handler.Handle(ctx, clean)
}

// WithAttrs always hides, since these attributes outlast a change of the setting.
func (h handler) WithAttrs(attrs []slog.Attr) slog.Handler {
	clean := make([]slog.Attr, len(attrs))
	for i, attr := range attrs {
		clean[i] = hide(attr)
	}
	return handler{h.Handler.WithAttrs(clean), h.hiding}
}

func (h handler) WithGroup(name string) slog.Handler {
	return handler{h.Handler.WithGroup(name), h.hiding}
}

func hide(attr slog.Attr) slog.Attr {
	if slices.Contains(userData, attr.Key) {
		return slog.String(attr.Key, mark)
	}
	if err, isError := attr.Value.Any().(error); isError {
		return slog.Any(attr.Key, Error(err))
	}
	return attr
}

// Error returns err with no more than the code of a command's error in it.
func Error(err error) error {
	reply, found := errors.AsType[protocol.Error](err)
	if !found {
		return err
	}
	code, _, _ := strings.Cut(string(reply), " ")
	return errors.New(strings.ReplaceAll(err.Error(), string(reply), code+" "+mark))
}
