package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/chronq/chronq/e2e/testserver"
)

// mirror copies a part of the input from a server in this process, over loopback.
func (c *column) mirror() race {
	part, port := c.part(20), testserver.FreePort()
	url := fmt.Sprint("nats://127.0.0.1:", port)
	var s *server.Server
	return race{
		ours:     c.fill(part, "mirror", "--once", "--from", url+"/S", c.scratch),
		messages: part.lineCount(),
		setUp: func() (err error) {
			s, err = server.NewServer(&server.Options{Host: "127.0.0.1", Port: port, JetStream: true, StoreDir: c.otherFile(), NoLog: true, NoSigs: true})
			if err != nil {
				return err
			}
			if s.Start(); !s.ReadyForConnections(time.Minute) {
				return errors.New("the NATS server did not start")
			}
			return publish(url, part)
		},
		tearDown: func() error {
			if s != nil {
				s.Shutdown()
				s.WaitForShutdown()
			}
			return os.RemoveAll(c.otherFile())
		},
	}
}

// publish fills a stream in memory, so that the server takes the least time from the mirror.
func publish(url string, s sample) error {
	conn, err := nats.Connect(url)
	if err != nil {
		return err
	}
	defer conn.Close()
	js, err := jetstream.New(conn)
	if err != nil {
		return err
	}
	if _, err := js.CreateStream(context.Background(), jetstream.StreamConfig{Name: "S", Storage: jetstream.MemoryStorage}); err != nil {
		return err
	}
	for i := 0; i < s.lineCount() && err == nil; i++ {
		_, err = js.PublishAsync("S", s.lines[i%len(s.lines)], jetstream.WithStallWait(time.Minute))
	}
	<-js.PublishAsyncComplete() // a message that was lost shows when the mirror is checked
	return err
}
