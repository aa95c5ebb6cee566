package appender

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/chronq/chronq/internal/store"
)

// WithCompressAfter has the appender compress each finished segment in the background, once its newest message is older than age.
// Zero means as soon as it is finished. By default nothing is compressed. queue.Compress says what that does.
// It takes up to one core while it works, and Close waits for the segment that it is working on.
// Under a size limit the copy that it is writing counts too, so a segment stays plain if the limit leaves no room for its copy.
func WithCompressAfter(age time.Duration) Option {
	return func(o *options) { o.compress, o.compressAfter = true, age }
}

// compressInBackground looks for segments to compress from time to time, since they also become old enough while nothing happens.
func (a *Appender) compressInBackground() {
	const shortestPause, longestPause = time.Second, time.Minute
	var compressor store.Compressor
	logged := ""
	for {
		request := store.CompressRequest{NewestFirst: true, Stop: a.stop, Room: a.roomForCopy}
		if a.compressAfter > 0 {
			request.Before = a.clock.now().Add(-a.compressAfter)
		}
		start := time.Now()
		done, err := compressor.Run(context.Background(), a.dir.View(), request)
		pause := shortestPause
		if len(done.Files) == 0 && len(done.Unchanged) == 0 { // looking in vain, or failing, takes at most a thousandth of the time
			pause = min(max(pause, 1000*time.Since(start)), longestPause)
		}
		if err != nil && fmt.Sprint(causeOf(err)) != logged {
			a.log().Error("chronq cannot compress a segment", "queue", a.dir.Path, "error", err)
		}
		logged = fmt.Sprint(causeOf(err))
		select {
		case <-a.stop:
			return
		case <-time.After(pause):
		}
	}
}

// roomForCopy returns how many bytes the compressed copy of a segment of the given size may take, or 0 for any number.
func (a *Appender) roomForCopy(size int64) int64 {
	limit, setAside := a.retention.MaxBytes, int64(a.segmentSize) // by spaceToGoOn
	if limit == 0 || size <= setAside {
		return 0
	}
	t := a.trim(store.TrimRequest{})
	if t.Finished > limit { // tailers hold the queue above its limit, and only compression can bring it down
		return 0
	}
	// Half of what is free is left for the messages that come meanwhile.
	return setAside + max(limit-t.Finished-a.retainer.headroom.Load(), 0)/2
}

// causeOf leaves the name of a temporary file out of err, since it differs at each try.
func causeOf(err error) error {
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		return failed.Err
	}
	return err
}
