package mirror

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/semaphore"

	"github.com/chronq/chronq/sink/internal/natsconn"
)

const (
	// At most this much waits for the disk, besides what nats.go has fetched ahead.
	bufferMessages = 8192
	bufferBytes    = 4 << 20
)

// session is one connection and one consumer. After any doubt about what
// was delivered, a new session starts from the queue's durable end.
type session struct {
	*Mirror
	once   bool
	worked bool // the stream was read, so the next failure gets the shortest wait

	conn *natsconn.Conn
	*reader
	delivered uint64    // the consumer's sequence of the last message taken
	seen      uint64    // the stream's sequence of that message
	warned    time.Time // when missing messages were last logged
}

// run returns nil only when s.once is set and the queue has caught up.
func (s *session) run(ctx context.Context) (err error) {
	if s.conn, err = s.dialer.Dial(ctx, s.timeout); err != nil {
		return err
	}
	defer func() {
		// The connection's own failure says more than the call that it broke.
		cause := s.conn.Close(err)
		if _, fatal := errors.AsType[fatalError](err); err != nil && !fatal {
			err = cause
		}
	}()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.conn.Context(), cancel)()

	if s.reader, err = s.openReader(ctx); err != nil {
		return err
	}
	defer s.closeReader()
	s.delivered = s.consumer.CachedInfo().Delivered.Consumer
	if lag := s.consumer.CachedInfo().NumPending; lag == 0 && s.progress(0, 0, 0) {
		return nil
	}
	return s.consume(ctx)
}

// progress notes a success, and reports whether the session's work is done.
func (s *session) progress(mirrored, missing, lag uint64) bool {
	// Each session reads the queue's last message again, which must not pass for the end of a full disk.
	if mirrored > 0 || lag == 0 {
		s.worked = true
		s.noteProgress(mirrored, missing, lag)
	}
	// A consumer may sit on a replica that is behind, so there a lag of 0 is not enough. Nor is the
	// queue's end: a work queue sends again what the queue has, and keeps it until it is acknowledged.
	stored := s.replica.End.Sequence >= s.lastSequence
	return s.once && (lag == 0 && (stored || !s.replicated) || stored && s.seen >= s.lastSequence)
}

// weight is how much of the buffer m takes. A message that is larger than the buffer takes all of it.
func weight(m jetstream.Msg) int64 { return int64(min(len(m.Data()), bufferBytes)) }

func (s *session) consume(ctx context.Context) error {
	incoming := make(chan jetstream.Msg, bufferMessages)
	room := semaphore.NewWeighted(bufferBytes)
	consuming, err := s.consumer.Consume(
		func(m jetstream.Msg) {
			if room.Acquire(ctx, weight(m)) == nil {
				select {
				case incoming <- m:
				case <-ctx.Done():
				}
			}
		},
		s.pullLimit(),
		jetstream.ConsumeErrHandler(func(_ jetstream.ConsumeContext, err error) { _ = s.conn.Fail(err) }))
	if err != nil {
		return err
	}
	defer consuming.Stop()

	idle := time.NewTimer(s.timeout / 2)
	defer idle.Stop()
	var batch []jetstream.Msg
	for done, suspect := false, false; !done && err == nil; idle.Reset(s.timeout / 2) {
		select {
		case m := <-incoming:
			// A batch is whatever came while the one before was synced.
			batch = append(batch[:0], m)
			size := weight(m)
			for range len(incoming) {
				m = <-incoming
				batch, size = append(batch, m), size+weight(m)
			}
			room.Release(size)
			done, err = s.store(batch)
			clear(batch)
			suspect = false
		case <-idle.C:
			done, suspect, err = s.checkIdle(ctx, suspect)
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return err
}

// pullLimit says how much nats.go may ask for at a time.
func (s *session) pullLimit() jetstream.PullConsumeOpt {
	// More is asked for when half is left, and the server holds back a message that does not fit the request.
	bytes := 2*int(s.conn.NATS.MaxPayload()) + bufferBytes/4
	// The server copies its max_request_batch into the consumer, and refuses any request for more.
	if count := s.consumer.CachedInfo().Config.MaxRequestBatch; count > 0 {
		return jetstream.PullMaxMessagesWithBytesLimit(min(count, bufferMessages), bytes)
	}
	return jetstream.PullMaxBytes(bytes)
}

// store appends the new messages of batch, and only then acknowledges any.
func (s *session) store(batch []jetstream.Msg) (done bool, err error) {
	from := s.replica.End
	data := make([][]byte, 0, len(batch))
	var markers uint64
	sequence, stamp, lag := from.Sequence, from.Time, uint64(0)
	for _, m := range batch {
		meta, err := m.Metadata()
		if err != nil {
			return false, err
		}
		// A hole in the stream's sequences is a deleted message. One in the consumer's is a message lost on the way.
		if s.delivered++; meta.Sequence.Consumer != s.delivered {
			return false, errLost
		}
		s.seen, lag = meta.Sequence.Stream, meta.NumPending
		switch {
		case meta.Sequence.Stream > sequence:
			sequence, stamp = meta.Sequence.Stream, meta.Timestamp.UnixNano()
			if isDeleteMarker(m) {
				markers++
			} else {
				data = append(data, m.Data())
			}
		case meta.Sequence.Stream == from.Sequence && from.Time != 0 && meta.Timestamp.UnixNano() != from.Time:
			return false, fatalError{mismatch("the stream now has another message at sequence %d, so it lost its end and went on", from.Sequence)}
		}
	}
	if sequence > from.Sequence {
		if err := s.replica.append(data, sequence, stamp); err != nil {
			return false, err
		}
	}
	if err := s.acknowledge(batch); err != nil {
		return false, err
	}
	return s.progress(uint64(len(data)), s.countMissing(from, batch[0], uint64(len(data))+markers), lag), nil
}

// isDeleteMarker reports whether the server added m to say that the last message of a subject is gone.
func isDeleteMarker(m jetstream.Msg) bool {
	return len(m.Data()) == 0 && m.Headers().Get(jetstream.MarkerReasonHeader) != ""
}

var errLost = errors.New("messages were lost between the server and the mirror")

// countMissing returns how many sequences are missing among the n messages that were read after from, and logs that.
func (s *session) countMissing(from place, first jetstream.Msg, n uint64) uint64 {
	if s.subject != "" || n == 0 {
		return 0
	}
	after, end := from.Sequence, s.replica.End.Sequence
	if after == 0 { // a new mirror starts wherever the stream does
		meta, _ := first.Metadata()
		after = meta.Sequence.Stream - 1
	}
	missing := end - after - n
	if missing > 0 && time.Since(s.warned) > time.Minute {
		s.warned = time.Now()
		s.log.Warn("the stream had deleted messages before they were mirrored", "count", missing, "from", after+1, "to", end)
	}
	return missing
}

// checkIdle tells a quiet stream from a dead consumer, or one whose last messages never came.
// One check may find messages on their way, which makes the consumer suspect. A second in a row means that they are lost.
func (s *session) checkIdle(ctx context.Context, wasSuspect bool) (done, suspect bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, s.timeout/2)
	defer cancel()
	info, err := s.consumer.Info(ctx)
	if err != nil {
		return false, false, fmt.Errorf("checking on the consumer: %w", err)
	}
	if info.NumPending == 0 && info.Delivered.Consumer == s.delivered {
		s.progress(0, 0, 0)
		return s.once, false, nil
	}
	if wasSuspect {
		return false, true, errLost
	}
	return false, true, nil
}
