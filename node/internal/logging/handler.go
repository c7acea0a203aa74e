package logging

import (
	"context"
	"fmt"
	"io"
	"log/slog"
)

// Handler writes each record to out as one line: of JSON while wantJSON says so, and otherwise of text.
func Handler(out io.Writer, level slog.Leveler, wantJSON func() bool) slog.Handler {
	return either{
		text:     slog.NewTextHandler(out, &slog.HandlerOptions{Level: level}),
		json:     slog.NewJSONHandler(out, &slog.HandlerOptions{Level: level, ReplaceAttr: readable}),
		wantJSON: wantJSON,
	}
}

// readable has JSON show a value as text does, where it would give nanoseconds, base64 or the fields of an address.
func readable(_ []string, a slog.Attr) slog.Attr {
	if a.Value.Kind() == slog.KindTime {
		return a
	}
	switch value := a.Value.Any().(type) {
	case []byte:
		return slog.String(a.Key, string(value))
	case fmt.Stringer:
		return slog.String(a.Key, fmt.Sprint(value))
	}
	return a
}

type either struct {
	text, json slog.Handler
	wantJSON   func() bool
}

func (e either) Enabled(ctx context.Context, level slog.Level) bool {
	return e.text.Enabled(ctx, level)
}

func (e either) Handle(ctx context.Context, r slog.Record) error {
	if e.wantJSON() {
		return e.json.Handle(ctx, r)
	}
	return e.text.Handle(ctx, r)
}

func (e either) WithAttrs(attrs []slog.Attr) slog.Handler {
	return either{e.text.WithAttrs(attrs), e.json.WithAttrs(attrs), e.wantJSON}
}

func (e either) WithGroup(name string) slog.Handler {
	return either{e.text.WithGroup(name), e.json.WithGroup(name), e.wantJSON}
}
