package mqtttarget

import (
	"context"
	"crypto/tls"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/packets"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/queue"
	"github.com/chronq/chronq/sink"
)

// These tests script the answers of an MQTT 5 broker. Those in the module e2e use real brokers.

type peer struct{ net.Conn }

// script serves one connection: it answers CONNECT with connack, and then runs rest.
func script(t *testing.T, connack packets.Connack, rest func(peer)) *Target {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	done := make(chan struct{})
	go func() {
		defer close(done)
		conn, err := l.Accept()
		if err != nil {
			return
		}
		defer conn.Close()
		_, _ = packets.ReadPacket(conn)
		if connack.Properties == nil {
			connack.Properties = &packets.Properties{}
		}
		_, _ = connack.WriteTo(conn)
		rest(peer{conn})
	}()
	target, err := New("mqtt://me:secret@" + l.Addr().String() + "/a/b")
	require.NoError(t, err)
	t.Cleanup(func() {
		_, _ = target.Close(), l.Close()
		<-done
	})
	return target
}

// next returns nil when the client has gone.
func (p peer) next() *packets.Publish {
	packet, err := packets.ReadPacket(p)
	if err != nil {
		return nil
	}
	if packet.Type == packets.PINGREQ {
		return p.next()
	}
	publish, _ := packet.Content.(*packets.Publish)
	return publish
}

func (p peer) ack(publish *packets.Publish, code byte) {
	_, _ = (&packets.Puback{PacketID: publish.PacketID, ReasonCode: code, Properties: &packets.Properties{ReasonString: "secret"}}).WriteTo(p)
}

func answerAll(code byte) func(peer) {
	return func(p peer) {
		for publish := p.next(); publish != nil; publish = p.next() {
			p.ack(publish, code)
		}
	}
}

func batch(texts ...string) (b sink.Batch) {
	for _, text := range texts {
		b.Messages = append(b.Messages, sink.Message{Data: []byte(text)})
	}
	return b
}

func TestPublishesAreInFlightTogetherAndInOrder(t *testing.T) {
	texts := strings.Fields("a b c d e f")
	target := script(t, packets.Connack{Properties: &packets.Properties{ReceiveMaximum: new(uint16(3))}}, func(p peer) {
		for i := 0; i < len(texts); i += 3 {
			three := []*packets.Publish{p.next(), p.next(), p.next()}
			for j, publish := range three {
				assert.Equal(t, []any{"a/b", byte(1), texts[i+j]}, []any{publish.Topic, publish.QoS, string(publish.Payload)})
				p.ack(publish, 0)
			}
		}
		p.next()
	})
	require.NoError(t, target.Send(t.Context(), batch(texts...)))
}

func TestReasonCodes(t *testing.T) {
	const noSubscribers = 0x10
	require.NoError(t, script(t, packets.Connack{}, answerAll(noSubscribers)).Send(t.Context(), batch("a")))
	for _, c := range []struct {
		connack, puback byte
		text            string
		hold, permanent bool
	}{
		{connack: 0x86, text: "bad user name or password", hold: true},
		{connack: 0x88, text: "server unavailable"},
		{puback: 0x87, text: "not authorized", hold: true},
		{puback: 0x97, text: "quota exceeded"},
		{puback: 0x99, text: "payload format", permanent: true},
		{puback: 0x80, text: "reason code 0x80"},
	} {
		err := script(t, packets.Connack{ReasonCode: c.connack}, answerAll(c.puback)).Send(t.Context(), batch("a"))
		require.ErrorContains(t, err, c.text)
		assert.NotContains(t, err.Error(), "secret")
		assert.Equal(t, []bool{c.hold, c.permanent}, []bool{sink.IsHold(err), sink.IsPermanent(err)}, c.text)
	}
}

func TestAnnouncedSizeLimitRefusesBeforePublishing(t *testing.T) {
	target := script(t, packets.Connack{Properties: &packets.Properties{MaximumPacketSize: new(uint32(100))}}, func(p peer) {
		assert.Nil(t, p.next())
	})
	assert.True(t, sink.IsPermanent(target.Send(t.Context(), batch("small", strings.Repeat("x", 100)))))
}

func TestOneMissingPubackFailsTheBatch(t *testing.T) {
	target := script(t, packets.Connack{}, func(p peer) {
		for publish := p.next(); publish != nil; publish = p.next() {
			if string(publish.Payload) != "b" {
				p.ack(publish, 0)
			}
		}
	})
	require.NoError(t, target.Send(t.Context(), batch("a")))
	target.link.Timeout = 100 * time.Millisecond // only now, since a busy machine can take longer to connect
	assert.ErrorContains(t, target.Send(t.Context(), batch("a", "b", "c")), "no answer in 100ms")

	err := script(t, packets.Connack{}, func(p peer) { p.next() }).Send(t.Context(), batch("a"))
	assert.ErrorContains(t, err, "connection lost")

	ctx, cancel := context.WithCancel(t.Context())
	err = script(t, packets.Connack{}, func(p peer) { p.next(); cancel(); p.next() }).Send(ctx, batch("a"))
	assert.ErrorIs(t, err, context.Canceled)
}

func TestSettingsThatCannotWork(t *testing.T) {
	for _, c := range []struct {
		url, want string
		opts      []Option
	}{
		{"mqtt://host", "no topic", nil},
		{"mqtt://host/a/+", "wildcard", nil},
		{"mqtt://host/a/%23", "wildcard", nil},
		{"mqtt://host/a%00", "control", nil},
		{"mqtt://a,b/t", "one host", nil},
		{"mqtt://:secret@host/t", "needs a user", nil},
		{"mqtt://host/t", "mqtts://", []Option{WithTLS(&tls.Config{})}},
		{"mqtt://host/t", "version", []Option{WithVersion("4")}},
		{"mqtt://host/t", "in flight", []Option{WithInFlight(0)}},
	} {
		_, err := New(c.url, c.opts...)
		assert.ErrorContains(t, err, c.want)
	}
}

func TestSendAfterClose(t *testing.T) {
	target, err := New("mqtt://host.invalid/t")
	require.NoError(t, err)
	require.NoError(t, target.Close())
	assert.ErrorIs(t, target.Send(t.Context(), batch("a")), queue.ErrClosed)
}
