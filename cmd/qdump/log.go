package main

import (
	"bytes"
	"context"
	"log/slog"
	"strings"
)

// newLogger returns the logger for what the library reports while a command runs.
// Its lines look like qdump's own: "qdump: message key=value".
func newLogger() *slog.Logger { return slog.New(noteHandler{}) }

type noteHandler struct{ attrs []slog.Attr }

func (h noteHandler) Enabled(_ context.Context, level slog.Level) bool {
	return level >= slog.LevelInfo
}

func (h noteHandler) Handle(ctx context.Context, r slog.Record) error {
	// A text handler knows how to quote values; the fields that it adds itself are dropped.
	var fields bytes.Buffer
	text := slog.NewTextHandler(&fields, &slog.HandlerOptions{ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
		if a.Key == slog.TimeKey || a.Key == slog.LevelKey || a.Key == slog.MessageKey {
			return slog.Attr{}
		}
		return a
	}})
	err := text.WithAttrs(h.attrs).Handle(ctx, r)
	notef("%s", strings.TrimSpace(strings.TrimPrefix(r.Message, "chronq ")+" "+fields.String()))
	return err
}

func (h noteHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return noteHandler{append(h.attrs[:len(h.attrs):len(h.attrs)], attrs...)}
}

// WithGroup flattens groups: these lines are for people.
func (h noteHandler) WithGroup(string) slog.Handler { return h }
