package appender

import (
	"errors"
	"fmt"
	"time"

	"github.com/chronq/chronq/internal/core"
	"github.com/chronq/chronq/internal/store"
)

// retain trims whenever a segment is sealed, and from time to time, since segments age and tailers commit unseen.
func (a *Appender) retain() {
	var reported string
	for {
		a.stepAside()
		start := time.Now()
		pause := time.Second
		if !a.trim(&reported) { // an idle appender spends at most a thousandth of its time looking
			pause = min(max(pause, 1000*time.Since(start)), time.Minute)
		}
		select {
		case <-a.stop:
			return
		case <-a.sealed:
		case <-time.After(pause):
		}
	}
}

// keepPaceWithTrim has a roll wait for the trim under way once more than most rolls have met one.
// Deleting can be slower than writing, and the queue would then outgrow its size without bound.
func (a *Appender) keepPaceWithTrim(most int) {
	if !a.trimming.TryLock() {
		if a.trimRolls++; a.retention.MaxBytes == 0 || a.trimRolls <= most {
			return
		}
		a.trimming.Lock()
	}
	a.trimRolls = 0
	a.trimming.Unlock()
}

// trim applies the retention once, and reports whether it deleted anything. It logs trouble unless that is what it last reported.
func (a *Appender) trim(reported *string) bool {
	now := time.Now
	if a.now != nil {
		now = a.now
	}
	at := now()
	a.trimming.Lock() // not while logging, which may append
	t, err := a.dir.View().Trim(a.retention, at, store.TrimNoWait)
	a.trimming.Unlock()
	if errors.Is(err, core.ErrLocked) {
		return false
	}
	bySizeOrAge := a.retention.MaxAge > 0 || a.retention.MaxBytes > 0
	trouble := fmt.Sprint(err, t.HeldBy)
	switch log := a.log().With("queue", a.dir.Path); {
	case a.retention.Force && len(t.HeldBy) > 0:
		log.Warn("chronq deleted messages that tailers had yet to commit", "tailers", t.HeldBy, "first", t.First, "next", t.Next)
	case trouble == *reported:
	case err != nil:
		log.Error("chronq cannot apply retention", "error", err)
	case len(t.HeldBy) > 0 && bySizeOrAge:
		log.Warn("chronq keeps segments for tailers that have yet to commit them", "tailers", t.HeldBy)
	}
	*reported = trouble
	return len(t.Files) > 0
}
