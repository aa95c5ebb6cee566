package shared

import (
	"bufio"
	"context"
	"net"
)

// connection is the link to a holder in another process. It carries one request of each kind at a time, so a sync holds up no batch.
type connection struct {
	conn    net.Conn
	ctx     context.Context // ends when the last reply has been read
	turns   [kindCount]chan struct{}
	replies [kindCount]chan reply
}

func newConnection(conn net.Conn) *connection {
	ctx, cancel := context.WithCancel(context.Background())
	c := &connection{conn: conn, ctx: ctx}
	for k := range kindCount {
		c.turns[k], c.replies[k] = make(chan struct{}, 1), make(chan reply, 1)
	}
	go func() {
		defer cancel()
		c.readReplies()
	}()
	return c
}

func (c *connection) readReplies() {
	for in := bufio.NewReader(c.conn); ; {
		r, err := readReply(in)
		if err != nil {
			return
		}
		select {
		case c.replies[r.Kind] <- r:
		default:
			return // the holder answers what nobody asked
		}
	}
}

func (c *connection) call(ctx context.Context, r *request) (answer reply, err error) {
	select {
	case c.turns[r.Kind] <- struct{}{}:
		defer func() { <-c.turns[r.Kind] }()
	case <-ctx.Done():
		return answer, ctx.Err()
	}
	// A request that is cancelled ends the connection, since it may be half written and its reply would go to the next.
	defer context.AfterFunc(ctx, func() { c.conn.Close() })()
	if c.ctx.Err() != nil {
		return answer, errLinkLost
	}
	_ = writeRequest(c.conn, r) // if this fails, so does the reader, after any reply that says why
	select {
	case answer = <-c.replies[r.Kind]:
	case <-c.ctx.Done():
		select {
		case answer = <-c.replies[r.Kind]:
		default:
			if ctx.Err() != nil {
				return answer, ctx.Err()
			}
			return answer, errLinkLost
		}
	}
	if answer.Causes != 0 {
		failure := remoteError(answer)
		return reply{}, &failure
	}
	return answer, nil
}

func (c *connection) lifetime() context.Context { return c.ctx }

func (c *connection) close() error {
	c.conn.Close()
	<-c.ctx.Done()
	return nil
}
