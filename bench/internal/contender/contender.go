// Package contender puts chronq, its peers and the baselines behind one pair of interfaces.
package contender

import (
	"errors"
	"io"
	"slices"

	"github.com/chronq/chronq/bench/internal/load"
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
	Module     string // the Go module that it comes from, if it is a peer
	Java       string // or its class in the Java harness
	Guarantees string
	InMemory   bool // its files belong on tmpfs
	MaxCount   int  // keeps a slow contender's runs short; 0 for no limit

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
		Name: "chronq", Writer: openAppend, Reader: openTailer,
		Guarantees: "Append, default settings: CRC32C on write and read, survives a kill, sync starts within 1 s, readers in any process",
	}, {
		Name: "chronq-batch", Writer: openBatch, Reader: openTailer,
		Guarantees: "AppendBatch, filling the window it is given: as chronq, and a batch appears whole",
	}, {
		Name: "chronq-spin", Writer: openAppend, Reader: openSpinningTailer,
		Guarantees: "as chronq, with a tailer that busy-spins",
	}, {
		Name: "chronq-sync", Writer: openSyncing, Reader: openTailer, MaxCount: 1000,
		Guarantees: "Append then Sync: each message survives a power cut",
	}, {
		Name: "bare", Writer: openBareWriter, Reader: openBareReader,
		Guarantees: "a copy and an atomic store into a fresh, reserved mapping: no checksum, lock, pretouch, roll or sync",
	}, {
		Name: "slot", Writer: openSlotWriter, Reader: openSlotReader,
		Guarantees: "the bare ping-pong: one slot of shared memory, overwritten by each message; keeps nothing",
	}, {
		Name: "empty", Writer: func(Queue) (Writer, error) { return emptyWriter{}, nil },
		Guarantees: "the timing loop with nothing in it: shows the machine's own stalls",
	}, {
		Name: "fdatasync", Writer: openFileWriter, Reader: openFileReader, MaxCount: 1000,
		Guarantees: "write then fdatasync on a plain file: each message survives a power cut; no checksum or framing",
	}, {
		Name: "bigqueue", Module: "github.com/grandecola/bigqueue", Writer: openBigQueueWriter, Reader: openBigQueueReader, MaxCount: 2_000_000,
		Guarantees: "all arenas kept mapped: survives a kill; no checksum, lock or background sync; one process, and reading consumes",
	}, {
		Name: "wal", Module: "github.com/tidwall/wal", Writer: openWALWriter, Reader: openWALReader, MaxCount: 150_000,
		Guarantees: "NoSync and NoCopy: survives a kill; no checksum; syncs only as a segment ends; one process",
	}, {
		Name: "jetstream", Module: "github.com/nats-io/nats-server/v2", Writer: openJetStreamWriter, Reader: openJetStreamReader, MaxCount: 50_000,
		Guarantees: "embedded, in-process connection, file store, pipelined acknowledged publishes: checksummed, syncs every 2 min",
	}, {
		Name: "chronicle5", Java: "ChronicleQueuePeer", MaxCount: 2_000_000,
		Guarantees: "Chronicle Queue, raw bytes API: survives a kill; many writers; no checksum, never syncs; readers in any process",
	}, {
		Name: "chronicle3", Java: "IndexedChroniclePeer",
		Guarantees: "the indexed chronicle: survives a kill; no checksum, lock or roll, never syncs; readers in any process",
	}, {
		Name: "aeron", Java: "AeronPeer", InMemory: true,
		Guarantees: "Aeron IPC, exclusive publication, tryClaim: a ring in shared memory; keeps nothing, no checksum, a slow reader blocks the writer",
	}, {
		Name: "aeron-packed", Java: "AeronPackedPeer", InMemory: true,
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
