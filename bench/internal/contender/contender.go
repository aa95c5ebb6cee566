// Package contender puts chronq, its peers and the baselines behind one pair of interfaces.
package contender

import (
	"errors"
	"io"
	"slices"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/bench/internal/load"
	"github.com/chronq/chronq/roll"
)

// ErrEmpty is what a Reader that does not follow returns at the end of its queue.
var ErrEmpty = errors.New("no more messages")

// Writer appends messages. The loop is the contender's own, so that no
// contender pays for an interface call on each message.
type Writer interface {
	Write(src *load.Source, n int) error
	io.Closer
}

// Reader reads n messages and checks each against want.
type Reader interface {
	Read(want *load.Source, n int) error
	io.Closer
}

// Queue describes the queue that a Writer or Reader opens.
type Queue struct {
	Dir    string // exists already
	Size   int    // of each message
	Count  int    // messages that the queue will get
	Follow bool   // the Reader waits for messages, where it would return ErrEmpty
}

// Contender is one queue with one way of using it.
type Contender struct {
	Name       string
	Title      string // the product, as tables and plots name it
	Module     string // the Go module that it comes from, if it is a peer
	Java       string // or its class in the Java harness
	Guarantees string
	InMemory   bool // its files belong on tmpfs
	MaxCount   int  // keeps a slow contender's bursts short; 0 for no limit

	Writer func(Queue) (Writer, error)
	Reader func(Queue) (Reader, error)
}

// Find returns the contender of that name.
func Find(name string) (Contender, bool) {
	i := slices.IndexFunc(All, func(c Contender) bool { return c.Name == name })
	if i < 0 {
		return Contender{}, false
	}
	return All[i], true
}

// All lists the contenders in the order of the report.
var All = []Contender{
	{
		Name: "chronq", Title: "chronq Append", Writer: appendsWith(), Reader: openTailer,
		Guarantees: "Append, default settings: CRC32C on write and read, survives a kill, sync starts within 1 s, readers in any process",
	}, {
		Name: "chronq-exact", Title: "chronq Append, WithExactTime", Writer: appendsWith(appender.WithExactTime()), Reader: openTailer,
		Guarantees: "as Append, and each message has its own reading of the clock",
	}, {
		Name: "chronq-batch", Title: "chronq AppendBatch", Writer: batchesWith(), Reader: openTailer,
		Guarantees: "AppendBatch, filling the window it is given: as Append, and a batch appears whole",
	}, {
		Name: "chronq-bulk", Title: "chronq AppendBatch, read with RestOfBatch", Writer: batchesWith(), Reader: openBatchTailer,
		Guarantees: "as AppendBatch; the reader takes a whole batch at once, and still checks each message",
	}, {
		Name: "chronq-spin", Title: "chronq, spinning tailer", Writer: appendsWith(), Reader: openSpinningTailer,
		Guarantees: "as Append, with a tailer that busy-spins",
	}, {
		Name: "chronq-sync", Title: "chronq Append and Sync", Writer: openSyncing, Reader: openTailer, MaxCount: 1000,
		Guarantees: "Append then Sync: each message survives a power cut",
	}, {
		Name: "chronq-retained", Title: "chronq AppendBatch with retention", Writer: batchesWith(appender.WithRetention(roll.Retention{MaxBytes: 512 << 20})), Reader: openTailer,
		Guarantees: "as AppendBatch, keeping the last 512 MiB",
	}, {
		Name: "chronq-sink", Title: "chronq Sink", Writer: openSink, Reader: openTailer,
		Guarantees: "Emit on a Sink, default settings: as Append once the sink's worker has stored the message",
	}, {
		Name: "disk", Title: "the disk", Writer: openDirectWriter, Reader: openDirectReader,
		Guarantees: "direct writes and reads of 16 MiB on a reserved file: the disk's own rate",
	}, {
		Name: "bare", Title: "a bare loop", Writer: openBareWriter, Reader: openBareReader,
		Guarantees: "a copy and an atomic store into a fresh, reserved mapping: no checksum, lock, pretouch, roll or sync",
	}, {
		Name: "slot", Title: "a bare slot", Writer: openSlotWriter, Reader: openSlotReader,
		Guarantees: "the bare ping-pong: one slot of shared memory, overwritten by each message; keeps nothing",
	}, {
		Name: "empty", Title: "an empty loop", Writer: func(Queue) (Writer, error) { return emptyWriter{}, nil },
		Guarantees: "the timing loop with nothing in it: shows the machine's own stalls",
	}, {
		Name: "fdatasync", Title: "write and fdatasync", Writer: openFileWriter, Reader: openFileReader, MaxCount: 1000,
		Guarantees: "write then fdatasync on a plain file: each message survives a power cut; no checksum or framing",
	}, {
		Name: "bigqueue", Title: "bigqueue", Module: "github.com/grandecola/bigqueue", Writer: openBigQueueWriter, Reader: openBigQueueReader, MaxCount: 1_000_000,
		Guarantees: "all arenas kept mapped: survives a kill; no checksum, lock or background sync; one process, and reading consumes",
	}, {
		Name: "wal", Title: "tidwall/wal", Module: "github.com/tidwall/wal", Writer: openWALWriter, Reader: openWALReader, MaxCount: 50_000,
		Guarantees: "NoSync and NoCopy: survives a kill; no checksum; syncs only as a segment ends; one process",
	}, {
		Name: "jetstream", Title: "NATS JetStream", Module: "github.com/nats-io/nats-server/v2", Writer: openJetStreamWriter, Reader: openJetStreamReader, MaxCount: 20_000,
		Guarantees: "embedded, in-process connection, file store, pipelined acknowledged publishes: checksummed, syncs every 2 min",
	}, {
		Name: "chronicle5", Title: "Chronicle Queue", Java: "ChronicleQueuePeer", MaxCount: 2_000_000,
		Guarantees: "Chronicle Queue, raw bytes API: survives a kill; many writers; no checksum, never syncs; readers in any process",
	}, {
		Name: "chronicle3", Title: "Chronicle 3.6", Java: "IndexedChroniclePeer",
		Guarantees: "the indexed chronicle: survives a kill; no checksum, lock or roll, never syncs; readers in any process",
	}, {
		Name: "aeron", Title: "Aeron IPC", Java: "AeronPeer", InMemory: true,
		Guarantees: "Aeron IPC, exclusive publication, tryClaim: a ring in shared memory; keeps nothing, no checksum, a slow reader blocks the writer",
	}, {
		Name: "aeron-packed", Title: "Aeron IPC, packed by the caller", Java: "AeronPackedPeer", InMemory: true,
		Guarantees: "as aeron, but the harness packs many messages into each Aeron message",
	},
}

// emptyIf turns a peer's own end-of-queue error into ErrEmpty.
func emptyIf(err, end error) error {
	if errors.Is(err, end) {
		return ErrEmpty
	}
	return err
}
