package typed_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/internal/testq"
	"github.com/chronq/chronq/sink"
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
