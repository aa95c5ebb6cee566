package contender

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/chronq/chronq/bench/internal/load"
)

const jetSubject = "bench"

// jetStream is a server inside this process, with one stream and one client.
type jetStream struct {
	server *server.Server
	conn   *nats.Conn
	js     jetstream.JetStream
	stream jetstream.Stream
	window int // messages in flight
	failed chan error

	messages jetstream.MessagesContext
	unread   uint64
}

func openJetStream(q Queue) (*jetStream, error) {
	s, err := server.NewServer(&server.Options{JetStream: true, StoreDir: q.Dir, DontListen: true, NoSigs: true, NoLog: true})
	if err != nil {
		return nil, err
	}
	s.Start()
	j := &jetStream{server: s, window: min(4000, 8<<20/q.Size+1), failed: make(chan error, 1)}
	if err := j.connect(); err != nil {
		return nil, errors.Join(err, j.Close())
	}
	return j, nil
}

func (j *jetStream) connect() (err error) {
	if !j.server.ReadyForConnections(10 * time.Second) {
		return errors.New("the embedded NATS server did not start")
	}
	if j.conn, err = nats.Connect("", nats.InProcessServer(j.server)); err != nil {
		return err
	}
	j.js, err = jetstream.New(j.conn, jetstream.WithPublishAsyncMaxPending(j.window),
		jetstream.WithPublishAsyncErrHandler(func(_ jetstream.JetStream, _ *nats.Msg, err error) {
			select {
			case j.failed <- err:
			default:
			}
		}))
	if err != nil {
		return err
	}
	j.stream, err = j.js.CreateOrUpdateStream(context.Background(),
		jetstream.StreamConfig{Name: jetSubject, Subjects: []string{jetSubject}, Storage: jetstream.FileStorage})
	return err
}

func openJetStreamWriter(q Queue) (Writer, error) { return openJetStream(q) }

func openJetStreamReader(q Queue) (Reader, error) {
	j, err := openJetStream(q)
	if err == nil {
		j.unread = j.stream.CachedInfo().State.Msgs
	}
	return j, err
}

func (j *jetStream) Write(src *load.Source, n int) error {
	for range n {
		if _, err := j.js.PublishAsync(jetSubject, src.Next(), jetstream.WithStallWait(time.Minute)); err != nil {
			return err
		}
	}
	<-j.js.PublishAsyncComplete()
	select {
	case err := <-j.failed:
		return err
	default:
		return nil
	}
}

func (j *jetStream) Read(want *load.Source, n int) error {
	if j.messages == nil { // not at open, since it starts fetching at once
		consumer, err := j.stream.OrderedConsumer(context.Background(), jetstream.OrderedConsumerConfig{})
		if err != nil {
			return err
		}
		if j.messages, err = consumer.Messages(jetstream.PullMaxMessages(j.window)); err != nil {
			return err
		}
	}
	for range n {
		if j.unread == 0 {
			return ErrEmpty
		}
		j.unread--
		msg, err := j.messages.Next()
		if err != nil {
			return err
		}
		if !want.CheckEnds(msg.Data()) && !want.Check(msg.Data()) {
			return load.ErrWrong
		}
	}
	return nil
}

func (j *jetStream) Close() error {
	if j.messages != nil {
		j.messages.Stop()
	}
	j.conn.Close()
	j.server.Shutdown()
	j.server.WaitForShutdown()
	return nil
}
