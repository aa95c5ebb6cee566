package appender

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"time"

	"github.com/chronq/chronq/internal/layout"
	"github.com/chronq/chronq/internal/sys"
	"github.com/chronq/chronq/roll"
)

// An Option changes how an appender works. None is needed to start.
type Option func(*options)

type syncMode int

const (
	syncOnInterval syncMode = iota
	syncEveryAppend
	syncOnRequest
)

type options struct {
	segmentSize   int
	cycle         roll.Cycle
	now           func() time.Time
	retention     roll.Retention
	compress      bool
	compressAfter time.Duration
	syncMode      syncMode
	syncInterval  time.Duration
	pageCache     int
	warmPages     bool
	exactTime     bool
	writeCalls    bool
	pretouch      bool
	mode          fs.FileMode
	modeSet       bool
	anyFileSystem bool
	logger        *slog.Logger
}

const minPageCache = 16 << 20

func newOptions(opts []Option) (options, error) {
	o := options{segmentSize: 256 << 20, cycle: roll.Daily, syncInterval: 900 * time.Millisecond, pretouch: true}
	o.pageCache = min(max(sys.MemoryLimit()/2, minPageCache), 1<<30)
	for _, opt := range opts {
		opt(&o)
	}
	switch {
	case o.segmentSize < layout.MinCapacity || o.segmentSize > 1<<30:
		return o, fmt.Errorf("segment size of %d bytes: it must be from 4 KiB to 1 GiB", o.segmentSize)
	case o.pageCache < minPageCache:
		return o, fmt.Errorf("page cache of %d bytes: it must be at least 16 MiB", o.pageCache)
	case o.compressAfter < 0:
		return o, fmt.Errorf("compression after %v: the age must not be negative", o.compressAfter)
	case o.syncInterval <= 0:
		return o, fmt.Errorf("sync interval of %v: it must be above zero", o.syncInterval)
	case o.modeSet && (o.mode&0o600 != 0o600 || o.mode&^0o666 != 0):
		return o, fmt.Errorf("file mode %#o: it must let the owner read and write, and hold only read and write bits", uint32(o.mode))
	}
	return o, errors.Join(o.cycle.Validate(), o.retention.Validate())
}

func (o *options) log() *slog.Logger { return cmp.Or(o.logger, slog.Default()) }

// WithSegmentSize sets the size at which a segment ends: from 4 KiB to 1 GiB, and 256 MiB by default.
// Retention lowers it to a 32nd of the size limit, and of the disk.
// A larger message gets a larger segment. Each segment costs two syncs, which a fast appender with small ones has to wait for.
func WithSegmentSize(bytes int64) Option { return func(o *options) { o.segmentSize = int(bytes) } }

// WithCycle sets the periods at whose ends a new segment starts. The default is [roll.Daily].
func WithCycle(c roll.Cycle) Option { return func(o *options) { o.cycle = c } }

// WithClock replaces the clock behind message times, cycles and retention.
// It is read for every append, and must be safe for concurrent use.
func WithClock(now func() time.Time) Option { return func(o *options) { o.now = now } }

// WithExactTime reads the clock for every append. By default appends that are less than a microsecond apart
// may share one reading, which is then at most 20 µs old. Exact times make such a burst slower, by about 30 ns an append.
func WithExactTime() Option { return func(o *options) { o.exactTime = true } }

// WithPageCache bounds the memory that the appender's files take in the page cache: at least 16 MiB.
// The default is 1 GiB, or half of the machine's or the container's memory if that is less.
// The newest five eighths of that stay cached. If memory proves slow to get, only the last second does, up to a sixteenth.
// A tailer that is further behind reads from the disk.
// An append waits for the disk when three quarters of it are not yet durable. Only Linux lets the appender give pages back.
func WithPageCache(bytes int64) Option { return func(o *options) { o.pageCache = int(bytes) } }

// WithWarmPages has Open get the memory that the first appends will need, about a sixth of [WithPageCache].
// It gives up a quick Open, so that the first seconds have the low latency of the later ones.
func WithWarmPages() Option { return func(o *options) { o.warmPages = true } }

// WithRetention has the appender delete old segments by itself. By default nothing is deleted.
func WithRetention(r roll.Retention) Option { return func(o *options) { o.retention = r } }

// WithSyncInterval starts a background sync d after the first append that no sync has covered. The default is 900 ms.
// A power cut can take what was appended in that time and during the sync.
func WithSyncInterval(d time.Duration) Option {
	return func(o *options) { o.syncMode, o.syncInterval = syncOnInterval, d }
}

// WithSyncEveryAppend makes each append durable before it returns, at the price of waiting for the disk.
// If that sync fails, the append returns queue.ErrFailed with its index, for the message is visible by then.
func WithSyncEveryAppend() Option { return func(o *options) { o.syncMode = syncEveryAppend } }

// WithSyncOnRequest gives up the bound on what a power cut can take. Only Sync and Close
// sync, and the appender itself when eight finished segments wait or to keep within [WithPageCache].
func WithSyncOnRequest() Option { return func(o *options) { o.syncMode = syncOnRequest } }

// WithoutPretouch leaves page faults to the appending goroutine. It gives up speed and steady
// latency, and spares the second core and the up to 32 MiB of memory touched ahead.
func WithoutPretouch() Option { return func(o *options) { o.pretouch = false } }

// WithFileMode sets the permissions of new files, before the umask; directories get the matching search bits.
// By default they are those of the queue's newest segment, and 0o640 in a new queue. Named tailers of another user need 0o660.
func WithFileMode(mode fs.FileMode) Option {
	return func(o *options) { o.mode, o.modeSet = mode, true }
}

// WithAnyFileSystem accepts a file system that reports itself as a network one, as local volumes do under gVisor.
// It gives up the promises of this package unless all who use the queue run on one machine, and syncs there reach the disk.
func WithAnyFileSystem() Option { return func(o *options) { o.anyFileSystem = true } }

// WithLogger sets where recovery, retention and background syncs report trouble. The default is [slog.Default].
func WithLogger(l *slog.Logger) Option { return func(o *options) { o.logger = l } }
