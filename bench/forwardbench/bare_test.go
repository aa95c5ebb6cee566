package forwardbench

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"strconv"
	"testing"

	"github.com/eclipse/paho.golang/packets"
	paho5 "github.com/eclipse/paho.golang/paho"
	"github.com/eclipse/paho.golang/paho/session"
	"github.com/eclipse/paho.golang/paho/session/state"
	paho "github.com/eclipse/paho.mqtt.golang"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/sink"
	"github.com/chronq/chronq/sink/format"
)

// The bare loops send a batch that is already in memory, and wait for all its acknowledgements.

func bareFile(f *os.File) func(sink.Batch) error {
	var buf []byte
	return func(b sink.Batch) error {
		buf = format.JSONL.Append(buf[:0], b)
		_, err := f.Write(buf)
		return errors.Join(err, f.Sync())
	}
}

// bareHTTP takes the size of the client's write buffer, or 0 for its default.
func bareHTTP(url string, writeBuffer int) func(sink.Batch) error {
	client := &http.Client{Transport: &http.Transport{WriteBufferSize: writeBuffer}}
	var buf []byte
	return func(b sink.Batch) error {
		buf = format.JSONL.Append(buf[:0], b)
		resp, err := client.Post(url, "application/x-ndjson", bytes.NewReader(buf))
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		if resp.StatusCode != http.StatusOK {
			return errors.New(resp.Status)
		}
		_, err = io.Copy(io.Discard, resp.Body)
		return err
	}
}

func messageID(m sink.Message) string {
	return strconv.FormatUint(m.Salt, 16) + "-" + strconv.FormatUint(m.Position.Index, 10)
}

// bareJetStream gives each message an id, but does not guard their order as the target does.
func bareJetStream(js jetstream.JetStream, b sink.Batch) (err error) {
	acks := make([]jetstream.PubAckFuture, len(b.Messages))
	for i, m := range b.Messages {
		msg := &nats.Msg{Subject: "bench", Data: m.Data, Header: nats.Header{jetstream.MsgIDHeader: {messageID(m)}}}
		if acks[i], err = js.PublishMsgAsync(msg); err != nil {
			return err
		}
	}
	<-js.PublishAsyncComplete()
	for _, ack := range acks {
		select {
		case <-ack.Ok():
		default:
			return <-ack.Err()
		}
	}
	return nil
}

func bareMQTT311(b *testing.B, host string) func([]sink.Message) error {
	opts := paho.NewClientOptions().AddBroker(host).SetClientID("bare")
	opts.Logger = slog.New(slog.DiscardHandler) // much faster than the default
	client := paho.NewClient(opts)
	connected := client.Connect()
	connected.Wait()
	require.NoError(b, connected.Error())
	b.Cleanup(func() { client.Disconnect(100) })
	var tokens []paho.Token
	return func(msgs []sink.Message) error {
		tokens = tokens[:0]
		for _, m := range msgs {
			tokens = append(tokens, client.Publish("bench", 1, false, m.Data))
		}
		for _, token := range tokens {
			if token.Wait(); token.Error() != nil {
				return token.Error()
			}
		}
		return nil
	}
}

// acks collects the channels that Paho's asynchronous publish would throw away.
type acks struct {
	*state.State
	pending []<-chan packets.ControlPacket
}

func (a *acks) AddToSession(ctx context.Context, p session.Packet) (<-chan packets.ControlPacket, error) {
	ack, err := a.State.AddToSession(ctx, p)
	a.pending = append(a.pending, ack)
	return ack, err
}

func bareMQTT5(b *testing.B, host string) func([]sink.Message) error {
	conn, err := net.Dial("tcp", host)
	require.NoError(b, err)
	a := &acks{State: state.NewInMemory()}
	// With no keep-alive there is one writer, so the connection needs no lock and a packet is one writev.
	client := paho5.NewClient(paho5.ClientConfig{Conn: conn, Session: a})
	_, err = client.Connect(b.Context(), &paho5.Connect{ClientID: "bare", CleanStart: true})
	require.NoError(b, err)
	b.Cleanup(func() { _ = client.Disconnect(&paho5.Disconnect{}) })
	return func(msgs []sink.Message) error {
		a.pending = a.pending[:0]
		for _, m := range msgs {
			p := &paho5.Publish{Topic: "bench", QoS: 1, Payload: m.Data}
			if _, err := client.PublishWithOptions(b.Context(), p, paho5.PublishOptions{Method: paho5.PublishMethod_AsyncSend}); err != nil {
				return err
			}
		}
		for _, ack := range a.pending {
			if puback, ok := (<-ack).Content.(*packets.Puback); !ok || puback.ReasonCode >= packets.PubackUnspecifiedError {
				return fmt.Errorf("not acknowledged: %v", puback)
			}
		}
		return nil
	}
}
