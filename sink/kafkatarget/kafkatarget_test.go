package kafkatarget

import (
	"crypto/tls"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/queue"
	"github.com/chronq/chronq/sink"
)

// The tests that need a broker are in the module e2e.

func TestSettingsThatCannotWork(t *testing.T) {
	for _, c := range []struct {
		url, want string
		opts      []Option
	}{
		{"kafka://me:secret@host", "no topic", nil},
		{"kafka://host/a/b", "letters", nil},
		{"kafka://host/a%0A", "letters", nil},
		{"kafka://host/..", "letters", nil},
		{"kafka://secret@host/t", "both a user name and a password", nil},
		{"kafka://host/t", "both a user name and a password", []Option{WithSASL(Plain)}},
		{"kafka://me:secret@host/t", "unknown SASL", []Option{WithSASL("gssapi")}},
		{"kafka://host/t", "kafkas://", []Option{WithTLS(&tls.Config{})}},
		{"kafka://host/t", "no partition -1", []Option{WithPartition(-1)}},
		{"kafka://host/t", "timeout", []Option{WithTimeout(0)}},
	} {
		_, err := New(c.url, c.opts...)
		require.ErrorContains(t, err, c.want)
		assert.NotContains(t, err.Error(), "secret")
	}
}

func TestSendAfterClose(t *testing.T) {
	target, err := New("kafka://me:secret@a.invalid,b.invalid:1/t")
	require.NoError(t, err)
	assert.Equal(t, "kafka://a.invalid:9092,b.invalid:1/t", target.String())
	require.NoError(t, target.Close())
	assert.ErrorIs(t, target.Send(t.Context(), sink.Batch{Messages: make([]sink.Message, 1)}), queue.ErrClosed)
}

func TestJSONField(t *testing.T) {
	for message, want := range map[string][]byte{
		`{"id":"a\u0062"}`:              []byte("ab"),
		` { "x":1, "id" : 1e3 }` + "\r": []byte("1e3"),
		`{"id":12345678901234567890}`:   []byte("12345678901234567890"),
		`{"id":""}`:                     {},
		`{"id":null}`:                   nil,
		`{"ID":"a","x":{"id":"a"}}`:     nil,
		`["id"]`:                        nil,
		`{"id":"a"`:                     nil,
	} {
		assert.Equal(t, want, JSONField("id")(sink.Message{Data: []byte(message)}), message)
	}
}
