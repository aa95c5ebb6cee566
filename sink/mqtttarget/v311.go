package mqtttarget

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"time"

	paho "github.com/eclipse/paho.mqtt.golang"
	"github.com/eclipse/paho.mqtt.golang/packets"

	"github.com/chronq/chronq/queue"
	"github.com/chronq/chronq/sink"
	"github.com/chronq/chronq/sink/internal/link"
)

type client311 struct {
	target *Target
	link   *link.Link
	paho   paho.Client
	// payloads are copies, because after a failure Paho may read a message when Send has returned.
	payloads []byte
}

func connect311(t *Target, w *bufferedConn) (client, error) {
	opts := paho.NewClientOptions().
		AddBroker(t.broker.Hosts[0]).
		SetCustomOpenConnectionFn(func(*url.URL, paho.ClientOptions) (net.Conn, error) { return w, nil }).
		SetProtocolVersion(4).
		SetClientID(t.clientID).SetUsername(t.user).SetPassword(t.password).
		SetAutoReconnect(false).
		SetKeepAlive(keepAlive).SetPingTimeout(t.timeout).SetConnectTimeout(0).
		// Writes are buffered, so Publish blocks only if the connection is lost during the call, and then for this long.
		SetWriteTimeout(time.Second).
		SetConnectionLostHandler(func(_ paho.Client, err error) { _ = w.link.Fail(fmt.Errorf("connection lost: %w", err)) })
	// Paho's own logger formats every packet and then throws the text away.
	opts.Logger = slog.New(slog.DiscardHandler)
	c := &client311{target: t, link: w.link, paho: paho.NewClient(opts)}
	err := c.wait(c.paho.Connect())
	switch {
	case err == nil:
		return c, nil
	case errors.Is(err, packets.ErrorRefusedBadUsernameOrPassword), errors.Is(err, packets.ErrorRefusedNotAuthorised),
		errors.Is(err, packets.ErrorRefusedIDRejected), errors.Is(err, packets.ErrorRefusedBadProtocolVersion):
		return nil, sink.Hold(fmt.Errorf("connection refused: %w", err))
	}
	return nil, err
}

func (c *client311) maxPayload() int { return queue.MaxMessageSize }

func (c *client311) publish(w link.Watch, msgs []sink.Message, window int) (int, error) {
	c.payloads = c.payloads[:0]
	return link.Pipeline(w, len(msgs), window, func(i int) (paho.Token, error) {
		start := len(c.payloads)
		c.payloads = append(c.payloads, msgs[i].Data...)
		token := c.paho.Publish(c.target.broker.Name, 1, false, c.payloads[start:])
		// Nothing may follow a message that Paho did not take.
		return token, token.Error()
	}, c.wait)
}

func (c *client311) wait(token paho.Token) error {
	if _, ok := link.Receive(c.link, token.Done()); !ok {
		return c.link.Err()
	}
	return token.Error()
}

func (c *client311) disconnect() { c.paho.Disconnect(uint(disconnectTime.Milliseconds())) }
