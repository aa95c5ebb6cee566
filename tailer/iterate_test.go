package tailer_test

import (
	"iter"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/internal/testq"
	"github.com/chronq/chronq/tailer"
)

func TestMessagesFromIteratorsStayValid(t *testing.T) {
	const count = 5000
	dir := testq.Dir(t)
	testq.Write(t, dir, count, small)
	r := testq.Tailer(t, dir)
	var kept []tailer.Message
	collect := func(messages iter.Seq2[tailer.Message, error]) {
		n := 0
		for msg, err := range messages {
			require.NoError(t, err)
			kept = append(kept, msg)
			if n++; n == count {
				break
			}
		}
	}
	collect(r.All())
	collect(r.Backward())
	require.NoError(t, r.MoveToStart())
	collect(r.Follow(t.Context()))
	require.NoError(t, r.MoveTo(7))
	msg, err := r.Next(t.Context())
	require.NoError(t, err)
	kept = append(kept, msg.Clone())
	require.NoError(t, r.Close())

	require.Len(t, kept, 3*count+1)
	for _, msg := range kept {
		_ = append(msg.Data, "an append must not reach the next message"...)
	}
	for _, msg := range kept {
		require.Equal(t, testq.Message(msg.Index), string(msg.Data))
	}
}
