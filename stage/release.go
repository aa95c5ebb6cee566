package stage

import (
	"context"
	"errors"
	"time"

	"github.com/chronq/chronq/queue"
	"github.com/chronq/chronq/tailer"
)

const (
	releaseInterval = 500 * time.Millisecond
	// syncAfter is how many intervals a place may wait for the appender's own syncs, which disturb a busy appender less than Sync does.
	syncAfter = 3
)

// releaseInBackground lets the input's retention have what the stage no longer needs. It returns when ctx ends, or with an error.
func (s *stage) releaseInBackground(ctx context.Context) error {
	ticker := time.NewTicker(releaseInterval)
	defer ticker.Stop()
	var released, waiting place // waiting is published, and not known to be durable
	var after uint64            // the index of an output that comes after waiting's checkpoint
	for waited := 0; ; waited++ {
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		}
		if waiting != released {
			durable, err := s.isDurable(after)
			if err == nil && !durable && waited >= syncAfter {
				durable, err = true, s.out.appender.Sync()
			}
			if err == nil && durable {
				released, err = waiting, s.release(waiting)
			}
			if err != nil {
				return err
			}
		}
		latest, err := s.out.savePlace()
		if err != nil {
			return err
		}
		if waiting == released {
			waiting, after, waited = latest, s.out.appender.NextIndex(), 0
		}
	}
}

// isDurable reports whether the output with that index is durable, and with it all that was published before.
func (s *stage) isDurable(index uint64) (bool, error) {
	if s.out.appender.NextIndex() <= index {
		return false, nil
	}
	end, err := durableEnd(s.outDir)
	return end > index, err
}

// durableEnd returns the index after a queue's last durable message.
func durableEnd(dir string) (uint64, error) {
	t, err := tailer.Open(dir, tailer.DurableOnly())
	if err != nil {
		return 0, err
	}
	err = t.MoveToEnd()
	return t.NextIndex(), errors.Join(err, t.Close())
}

// release commits the stage's name in the input, given a place that is durable in the output.
func (s *stage) release(durable place) error {
	if s.replayFrom != nil {
		// A replay ends before the stage's place if a power cut has taken input away, or takes what is not durable yet.
		end, err := durableEnd(s.inDir)
		if err == nil {
			err = durable.seek(s.hold)
		}
		if err != nil {
			return err
		}
		safe := min(s.hold.NextIndex(), end)
		if durable = (place{next: s.firstNeeded(safe)}); durable.next > safe {
			return nil // the stage may yet have to start from an older snapshot, so that one's inputs are kept
		}
	}
	err := durable.seek(s.hold)
	if err == nil {
		err = s.hold.Commit()
	}
	if errors.As(err, new(*queue.RewindError)) { // the name stays where it is, and the stage's own read reports this
		return nil
	}
	return err
}
