package mqtttarget

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/eclipse/paho.golang/packets"
	"github.com/eclipse/paho.golang/paho"
	"github.com/eclipse/paho.golang/paho/session"
	"github.com/eclipse/paho.golang/paho/session/state"

	"github.com/chronq/chronq/queue"
	"github.com/chronq/chronq/sink"
	"github.com/chronq/chronq/sink/internal/link"
)

var errOnly311 = sink.Hold(errors.New("the broker does not speak MQTT 5"))

type client5 struct {
	target  *Target
	link    *link.Link
	paho    *paho.Client
	session *ackSession
	window  int
	limit   int
}

// ackSession keeps the channel for the PUBACK of the latest publish. Paho either waits
// on it, which allows one publish in order at a time, or throws it away.
type ackSession struct {
	*state.State
	latest <-chan packets.ControlPacket
}

func (s *ackSession) AddToSession(ctx context.Context, p session.Packet) (ack <-chan packets.ControlPacket, err error) {
	s.latest, err = s.State.AddToSession(ctx, p)
	return s.latest, err
}

// versionCheck turns the CONNACK by which a 3.1.1 broker refuses version 5 into an error.
// It is no valid packet in version 5.
type versionCheck struct {
	*bufferedConn
	passed bool
}

func (v *versionCheck) Read(p []byte) (int, error) {
	if !v.passed {
		v.passed = true
		head, err := v.in.Peek(4)
		if err != nil {
			return 0, err
		}
		if bytes.Equal(head, []byte{packets.CONNACK << 4, 2, 0, 1}) {
			return 0, errOnly311
		}
	}
	return v.bufferedConn.Read(p)
}

func connect5(t *Target, w *bufferedConn) (client, error) {
	c := &client5{
		target: t, link: w.link, session: &ackSession{State: state.NewInMemory()},
		window: t.inFlight, limit: queue.MaxMessageSize,
	}
	c.paho = paho.NewClient(paho.ClientConfig{
		Conn:               packets.NewThreadSafeConn(&versionCheck{bufferedConn: w}),
		Session:            c.session,
		PacketTimeout:      t.timeout,
		OnClientError:      func(err error) { _ = c.link.Fail(fmt.Errorf("connection lost: %w", err)) },
		OnServerDisconnect: func(d *paho.Disconnect) { _ = c.link.Fail(publishRefusal("disconnected by the broker", d.ReasonCode)) },
	})
	connack, err := c.paho.Connect(c.link.Context(), &paho.Connect{
		ClientID: t.clientID, CleanStart: true, KeepAlive: uint16(keepAlive / time.Second),
		Username: t.user, UsernameFlag: t.user != "",
		Password: []byte(t.password), PasswordFlag: t.password != "",
	})
	switch {
	case err != nil && connack == nil:
		return nil, fmt.Errorf("connecting with MQTT 5: %w", err)
	case connack.ReasonCode == packets.ConnackUnsupportedProtocolVersion:
		return nil, errOnly311
	case err != nil:
		return nil, refusal("connection refused", connack.ReasonCode)
	}
	if p := connack.Properties; p != nil {
		if p.MaximumQoS != nil && *p.MaximumQoS == 0 {
			return nil, sink.Hold(errors.New("the broker does not offer QoS 1"))
		}
		if p.ReceiveMaximum != nil {
			c.window = max(1, min(c.window, int(*p.ReceiveMaximum)))
		}
		if p.MaximumPacketSize != nil {
			// The fixed header, the topic's length, the packet id and the length of no properties.
			const overhead = 5 + 2 + 2 + 1
			c.limit = int(min(*p.MaximumPacketSize, 1<<30)) - overhead - len(t.broker.Name)
		}
	}
	return c, nil
}

func (c *client5) maxPayload() int { return c.limit }

func (c *client5) publish(w link.Watch, msgs []sink.Message, window int) (int, error) {
	return link.Pipeline(w, len(msgs), min(window, c.window), func(i int) (<-chan packets.ControlPacket, error) {
		p := &paho.Publish{Topic: c.target.broker.Name, QoS: 1, Payload: msgs[i].Data}
		if _, err := c.paho.PublishWithOptions(c.link.Context(), p, paho.PublishOptions{Method: paho.PublishMethod_AsyncSend}); err != nil {
			return nil, c.lost()
		}
		return c.session.latest, nil
	}, c.wait)
}

func (c *client5) wait(ack <-chan packets.ControlPacket) error {
	packet, _ := link.Receive(c.link, ack)
	puback, ok := packet.Content.(*packets.Puback)
	if !ok {
		return c.lost()
	}
	if puback.ReasonCode >= packets.PubackUnspecifiedError {
		return publishRefusal("publish refused", puback.ReasonCode)
	}
	return nil
}

// lost waits for the reason why the session ended, which Paho gives a moment later.
func (c *client5) lost() error {
	<-c.link.Context().Done()
	return c.link.Err()
}

func (c *client5) disconnect() { _ = c.paho.Disconnect(&paho.Disconnect{}) }
