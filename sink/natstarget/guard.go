package natstarget

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// orderGuard is what keeps a stream in order while many publishes are in flight. Without one, a leader
// that dies or a stream that is full for a moment can lose the middle of a run and store its end.
//
// The header Nats-Expected-Last-Sequence is no such guard. When another writer's message takes the
// sequence that one publish expected, that publish is refused and the next one is stored.
type orderGuard int

const (
	guardUnknown     orderGuard = iota
	guardNone                   // each publish waits for the acknowledgement of the one before
	guardPreviousID             // each publish names the id of the message that it must follow
	guardAtomicBatch            // the server stores a run whole or not at all
)

// guardFor returns the fastest guard that is safe for a stream. If there is none, it says why.
func guardFor(info *jetstream.StreamInfo) (guard orderGuard, whyNone string) {
	// A stream that is being moved has peers, whatever its settings say.
	replicated := info.Config.Replicas > 1 || info.Cluster != nil && len(info.Cluster.Replicas) > 0
	switch {
	case info.Config.RePublish != nil:
		// Both guards are headers. RePublish passes them on, and a stream that gets them refuses the messages.
		return guardNone, "the stream republishes its messages"
	case !replicated:
		return guardPreviousID, ""
	case info.Config.AllowAtomicPublish:
		return guardAtomicBatch, ""
	}
	// A replicated stream checks the previous id only after it has committed the message
	// to its log, and it treats a mismatch there as a fault of its own.
	return guardNone, "the stream is replicated, and does not have allow_atomic set"
}

// lookupPause is how long to leave a server alone that would not give a stream's settings.
const lookupPause = 30 * time.Second

// chooseGuard reads the stream's settings. It logs when the target turns to one publish at a time, and when it turns back.
func (p *publisher) chooseGuard(subject string) orderGuard {
	if time.Now().Before(p.nextLookup) {
		return guardNone
	}
	var guard orderGuard
	var whyNone string
	if info, err := p.streamInfo(subject); err == nil {
		guard, whyNone = guardFor(info)
	} else if p.conn.Err() != nil {
		return guardNone // the next publish reports the failure
	} else {
		guard, whyNone = guardNone, fmt.Sprint("the stream's settings cannot be read: ", err)
		p.nextLookup = time.Now().Add(lookupPause)
	}
	t := p.target
	switch whyNone {
	case t.whySlow[subject]: // it has been logged
	case "":
		t.log.Info("publishing many messages at a time again", "subject", subject)
	default:
		t.log.Warn("publishing one message at a time, to keep their order", "subject", subject, "reason", whyNone)
	}
	t.whySlow[subject] = whyNone
	return guard
}

// streamInfo asks about the stream that takes subject.
func (p *publisher) streamInfo(subject string) (*jetstream.StreamInfo, error) {
	known := p.streams[subject]
	js, err := p.conn.JetStream(known.Domain)
	if err != nil {
		return nil, err
	}
	ctx, done := p.conn.OptionalRequest()
	defer done()
	if known.Stream == "" {
		known.Stream, err = js.StreamNameBySubject(ctx, subject)
	}
	var stream jetstream.Stream
	if err == nil {
		stream, err = js.Stream(ctx, known.Stream)
	}
	if err != nil {
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	return stream.CachedInfo(), nil
}
