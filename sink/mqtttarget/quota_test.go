package mqtttarget

import (
	"context"
	"log/slog"
	"net"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/packets"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/internal/testq"
	"github.com/chronq/chronq/sink"
)

// forwardTo forwards the numbers below count to a broker that gives each publish the reason code that
// answer returns. nth counts the publishes of one connection from 0. It returns the numbers that the broker accepted.
func forwardTo(t *testing.T, count int, answer func(nth, number int) byte) (accepted []int, stats sink.ForwarderStats, err error) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	var broker sync.WaitGroup
	broker.Go(func() {
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			_, _ = packets.ReadPacket(conn)
			_, _ = (&packets.Connack{Properties: &packets.Properties{}}).WriteTo(conn)
			p := peer{conn}
			for nth, publish := 0, p.next(); publish != nil; nth, publish = nth+1, p.next() {
				number, _ := strconv.Atoi(string(publish.Payload))
				code := answer(nth, number)
				if code == 0 {
					accepted = append(accepted, number)
				}
				p.ack(publish, code)
			}
			conn.Close()
		}
	})

	dir := testq.Dir(t)
	a := testq.Appender(t, dir)
	for number := range count {
		_, err := a.Append([]byte(strconv.Itoa(number)))
		require.NoError(t, err)
	}
	target, err := New("mqtt://" + l.Addr().String() + "/t")
	require.NoError(t, err)
	f, err := sink.NewForwarder(dir, "out", target,
		sink.WithLogger(slog.New(slog.DiscardHandler)), sink.WithRetry(time.Millisecond, time.Millisecond, time.Millisecond))
	require.NoError(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	err = f.CatchUp(ctx)
	cancel()
	_, _, _ = f.Close(ctx), target.Close(), l.Close()
	broker.Wait()
	return accepted, f.Stats(), err
}

func TestABrokerWithAQuotaGetsEachMessageOnce(t *testing.T) {
	accepted, _, err := forwardTo(t, 1000, func(nth, _ int) byte {
		if nth >= 100 {
			return 0x97
		}
		return 0
	})
	require.NoError(t, err)
	assert.True(t, len(accepted) == 1000 && slices.IsSorted(accepted))
}

func TestAfterAQuotaRefusalNothingOvertakesARefusedPublish(t *testing.T) {
	connections := 0
	accepted, _, err := forwardTo(t, 200, func(nth, _ int) byte {
		if nth == 0 {
			connections++
		}
		if connections == 1 || nth == 30 { // later connections would accept what follows the refused one
			return 0x97
		}
		return 0
	})
	require.NoError(t, err)
	assert.True(t, len(accepted) == 200 && slices.IsSorted(accepted), accepted)
}

func TestAMessageThatIsAlwaysRefusedWithAnUnlistedCodeIsAHold(t *testing.T) {
	_, stats, err := forwardTo(t, 100, func(_, number int) byte {
		if number == 40 {
			return 0x83
		}
		return 0
	})
	assert.True(t, sink.IsHold(err), err)
	assert.ErrorContains(t, err, "0x83")
	assert.EqualValues(t, 40, stats.Sent)
}
