package typed_test

import (
	"context"
	"errors"
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/internal/testq"
	"github.com/chronq/chronq/sink"
	"github.com/chronq/chronq/tailer"
	"github.com/chronq/chronq/typed"
)

func TestSinksDescribeTheirTypes(t *testing.T) {
	for name, opts := range map[string][]sink.Option{"alone": nil, "through another sink's appender": {sink.WithShared()}} {
		t.Run(name, func(t *testing.T) {
			dir, ctx := testq.Dir(t), t.Context()
			if opts != nil {
				holder, err := sink.Open(dir, opts...)
				require.NoError(t, err)
				defer func() { require.NoError(t, holder.Close(ctx)) }()
			}
			s, err := sink.Open(dir, opts...)
			require.NoError(t, err)
			w, err := typed.NewSinkWriter(ctx, s, orderType)
			require.NoError(t, err)
			_, err = typed.NewSinkWriter(ctx, s, typed.Fixed[padded](1, "Order"))
			require.ErrorIs(t, err, typed.ErrIncompatible)
			require.NoError(t, w.Emit(ctx, order{ID: 1}))
			require.NoError(t, w.Emit(ctx, order{ID: 2}))
			require.NoError(t, s.Close(ctx))

			var got []any
			require.NoError(t, read(t, dir, collect(orderType, &got)))
			require.Equal(t, []any{order{ID: 1}, order{ID: 2}}, got)
			types, err := typed.Descriptions(dir)
			require.NoError(t, err)
			require.Equal(t, []typed.Description{orderType.Description()}, types)
		})
	}
}

func TestTypedMessagesPassThroughSinksAndAForwarder(t *testing.T) {
	dir, ctx := testq.Dir(t), t.Context()
	holder, err := sink.Open(dir, sink.WithShared())
	require.NoError(t, err)
	joined, err := sink.Open(dir, sink.WithShared())
	require.NoError(t, err)
	orders, err := typed.NewSinkWriter(ctx, holder, orderType)
	require.NoError(t, err)
	notes, err := typed.NewSinkWriter(ctx, joined, noteType)
	require.NoError(t, err)
	require.NoError(t, orders.Emit(ctx, order{ID: 1, Price: -5}))
	require.NoError(t, orders.Emit(ctx, order{ID: 2}))
	require.NoError(t, holder.Close(ctx)) // so the descriptions must outlive a takeover
	require.NoError(t, notes.Emit(ctx, note{"refuse me"}))
	require.NoError(t, notes.Emit(ctx, note{"last"}))
	require.NoError(t, joined.Close(ctx))
	types, err := typed.Descriptions(dir)
	require.NoError(t, err)
	require.Equal(t, []typed.Description{noteType.Description(), orderType.Description()}, types)

	var got []any
	r, err := typed.NewReader("", collect(orderType, &got), collect(noteType, &got))
	require.NoError(t, err)
	target := sink.TargetFunc(func(_ context.Context, b sink.Batch) error {
		if !b.Resent { // so that every message is resent, which must not change its bytes
			return errors.New("an outage")
		}
		for i, m := range b.Messages {
			if n, _ := noteType.Unmarshal(m.Data); n.Text == "refuse me" {
				return sink.Partial(i, sink.Permanent(errors.New("refused")))
			}
			assert.NoError(t, r.Handle(tailer.Message{Data: m.Data}))
		}
		return nil
	})
	f, err := sink.NewForwarder(dir, "f", target, sink.WithResendField("resent"),
		sink.WithRetry(time.Millisecond, time.Millisecond, time.Millisecond), sink.WithLogger(slog.New(slog.DiscardHandler)))
	require.NoError(t, err)
	require.NoError(t, f.CatchUp(ctx))
	require.NoError(t, f.Close(ctx))
	require.Equal(t, []any{order{ID: 1, Price: -5}, order{ID: 2}, note{"last"}}, got)

	var dead []any
	require.NoError(t, read(t, f.DeadLetterDir(), collect(noteType, &dead)))
	require.Equal(t, []any{note{"refuse me"}}, dead)
}

func TestTypedMessagesPassThroughASinkIntoATarget(t *testing.T) {
	ctx := t.Context()
	var got []order
	s, err := sink.New(sink.TargetFunc(func(_ context.Context, b sink.Batch) error {
		for _, m := range b.Messages {
			o, err := orderType.Unmarshal(m.Data)
			assert.NoError(t, err)
			got = append(got, o)
		}
		return nil
	}))
	require.NoError(t, err)
	w, err := typed.NewSinkWriter(ctx, s, orderType)
	require.NoError(t, err)
	require.NoError(t, w.Emit(ctx, order{ID: 1}))
	require.NoError(t, w.Emit(ctx, order{ID: 2}))
	require.NoError(t, s.Close(ctx))
	require.Equal(t, []order{{ID: 1}, {ID: 2}}, got)
}
