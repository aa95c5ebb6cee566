package endpoint

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var ports = map[string]int{"nats": 4222, "tls": 4443}

func TestParse(t *testing.T) {
	for raw, want := range map[string]string{
		"nats://a/s.t":                   "nats://a:4222/s.t",
		"TLS://a":                        "tls://a:4443/",
		"nats://a:1,b,[::1],[::2]:5/x/y": "nats://a:1,b:4222,[::1]:4222,[::2]:5/x/y",
		"nats://a:1,nats://b:2/x":        "nats://a:1,b:2/x",
		"nats://me:secret@a/x%40%1b":     "nats://a:4222/x@%1B",
	} {
		b, err := Parse(raw, ports)
		require.NoError(t, err, raw)
		assert.Equal(t, want, b.String())
	}
	b, err := Parse("nats://me:p@ss%2Fw:,d@a/x", ports)
	require.NoError(t, err)
	password, _ := b.User.Password()
	assert.Equal(t, []string{"me", "p@ss/w:,d"}, []string{b.User.Username(), password})
}

func TestErrorsNeverQuoteTheURL(t *testing.T) {
	for _, raw := range []string{
		"me:secret@a/x", "http://me:secret@a/x", "nats://me:secret%zz@a/x", "nats://me:1/secret@a/x", "nats://me:secret#@a/x",
		"nats://me:secret", "nats://secret@/x", "nats://secret@a,/x", "nats://secret@a:0/x", "nats://secret@a:65536/x",
		"nats://a/x?token=secret", "nats://secret@a/%zz",
	} {
		_, err := Parse(raw, ports)
		require.Error(t, err, raw)
		assert.NotContains(t, err.Error(), "secret")
	}
}
