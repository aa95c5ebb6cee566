package shared

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/internal/sys"
	"github.com/chronq/chronq/queue"
	"github.com/chronq/chronq/sink/internal/delivery"
	"github.com/chronq/chronq/sink/internal/queuewriter"
)

const (
	// cleanUpDelay lets the system release the lock of a writer that has died, and lets one look serve many that have left.
	cleanUpDelay = 100 * time.Millisecond
	// socketCheckInterval is how often the holder looks whether somebody has deleted its socket.
	socketCheckInterval = time.Second
	// keptBuffer is the largest buffer that a connection keeps between requests.
	keptBuffer = 4 << 20
)

var errNoLifeFile = errors.New("the writer's file in the queue's directory was deleted")

// holder has the appender, and serves each connection on a goroutine of its own. That goroutine
// reads a whole request before it takes any lock, so a writer that is slow or stopped holds up no other.
type holder struct {
	dir        string
	lock       *sys.File
	appender   *appender.Appender
	listener   net.Listener
	ctx        context.Context
	resign     func() // ends ctx, and with it every connection
	writerLeft chan struct{}
	goroutines sync.WaitGroup

	mu sync.Mutex // held from the look at a checkpoint until its change is appended
}

// newHolder opens the appender and starts to listen. If it succeeds, the holder owns lock.
func newHolder(dir string, lock *sys.File, options []appender.Option) (*holder, error) {
	a, err := appender.Open(dir, options...)
	if err != nil {
		return nil, err
	}
	listener, err := listen(dir)
	if err != nil {
		return nil, errors.Join(err, a.Close())
	}
	h := &holder{dir: dir, lock: lock, appender: a, listener: listener, writerLeft: make(chan struct{}, 1)}
	h.ctx, h.resign = context.WithCancel(context.Background())
	h.goroutines.Go(h.accept)
	h.goroutines.Go(h.cleanUpAfterWriters)
	h.goroutines.Go(h.resignIfUnreachable)
	return h, nil
}

func (h *holder) accept() {
	for h.ctx.Err() == nil {
		conn, err := h.listener.Accept()
		if err != nil { // the holder is closing, or has no descriptors left for now
			delivery.Sleep(h.ctx, nil, maxPause)
			continue
		}
		h.goroutines.Go(func() { h.serve(conn) })
	}
}

// resignIfUnreachable ends the holder if its socket is deleted, since no writer could join. The next holder makes a new one.
// If the whole queue is gone it does nothing, so that an idle writer does not make a deleted queue again.
func (h *holder) resignIfUnreachable() {
	for delivery.Sleep(h.ctx, nil, socketCheckInterval) {
		if _, err := os.Lstat(filepath.Join(h.dir, socketName)); errors.Is(err, fs.ErrNotExist) {
			if _, err := newestSegment(h.dir); err == nil {
				h.resign()
			}
		}
	}
}

// serve answers the requests on conn until it ends or breaks the protocol.
func (h *holder) serve(conn net.Conn) {
	defer delivery.Signal(h.writerLeft)
	defer context.AfterFunc(h.ctx, func() { conn.Close() })()
	var syncing sync.WaitGroup
	defer syncing.Wait()
	defer conn.Close()

	answer := func(r *request) {
		result, err := h.handle(r)
		if errors.Is(err, errNoLifeFile) || writeReply(conn, r.Kind, result, err) != nil {
			conn.Close() // a writer that lives makes its file again when it connects
		}
		h.resignIfFailed(err)
	}
	in, buf := bufio.NewReader(conn), new(bytes.Buffer)
	for {
		r, err := readRequest(in, buf)
		switch {
		case errors.Is(err, queue.ErrUnsupported) || errors.Is(err, queue.ErrBadBatch):
			_ = writeReply(conn, r.Kind, reply{}, err)
			return
		case err != nil:
			return
		case r.Kind == kindSync:
			syncing.Wait()
			syncing.Go(func() { answer(&r) })
		default:
			answer(&r)
		}
		if buf.Cap() > keptBuffer {
			buf = new(bytes.Buffer)
		}
	}
}

// call serves the holder's own Writer.
func (h *holder) call(_ context.Context, r *request) (reply, error) {
	answer, err := h.handle(r)
	h.resignIfFailed(err)
	switch {
	case errors.Is(err, errNoLifeFile):
		h.resign()
		return answer, errLinkLost
	case errors.Is(err, queue.ErrClosed):
		return answer, errLinkLost
	}
	return answer, err
}

// resignIfFailed ends the holder if its appender has failed. The next holder opens the queue again, which recovers it.
func (h *holder) resignIfFailed(err error) {
	if errors.Is(err, queue.ErrFailed) {
		h.resign()
	}
}

func (h *holder) handle(r *request) (answer reply, err error) {
	if r.Kind == kindSync {
		answer.Lost = h.progress(r).lost
		return answer, h.appender.Sync()
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if r.Kind == kindInit {
		answer.value, err = queuewriter.InitCheckpoint(h.appender, r.changes[0].Name, r.changes[0].Value)
		return answer, err
	}
	return answer, h.append(r)
}

// progress is the value of a writer's checkpoint: two little-endian numbers of 8 bytes.
type progress struct {
	last uint64 // the last batch that the queue has, or 0
	lost uint64 // the last batch that was acknowledged and then lost to a failed sync, or 0
}

func (h *holder) progress(r *request) (p progress) {
	if value, _ := h.appender.Checkpoint(CheckpointPrefix + r.Writer.String()); len(value) == 16 {
		p = progress{binary.LittleEndian.Uint64(value), binary.LittleEndian.Uint64(value[8:])}
	}
	if p.last < r.Acked {
		p.lost = r.Acked
	}
	return p
}

// append appends the batch with the writer's new progress, unless the queue has it already.
func (h *holder) append(r *request) error {
	p, id := h.progress(r), r.Writer.String()
	if r.Batch <= p.last {
		return nil
	}
	if p.last == 0 {
		// The writer may have died with this batch on its way, and its checkpoint may be gone. Then the batch could be a repeat.
		if _, err := os.Lstat(lifeFilePath(h.dir, id)); errors.Is(err, fs.ErrNotExist) {
			return errNoLifeFile
		}
	}
	value := binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(make([]byte, 0, 16), r.Batch), p.lost)
	changes := append([]appender.Checkpoint{{Name: CheckpointPrefix + id, Value: value}}, r.changes...)
	if _, _, err := h.appender.AppendPacked(r.packed, changes...); err != nil {
		return fmt.Errorf("appending: %w", err)
	}
	return nil
}

// cleanUpAfterWriters forgets dead writers soon after the start, and soon after each connection ends.
func (h *holder) cleanUpAfterWriters() {
	for delivery.Sleep(h.ctx, nil, cleanUpDelay) {
		h.forgetDeadWriters()
		delivery.Sleep(h.ctx, h.writerLeft, delivery.Forever)
	}
}

// forgetDeadWriters removes their files and checkpoints. What it fails to remove is left for the next time.
func (h *holder) forgetDeadWriters() {
	var removals []appender.Checkpoint
	for _, c := range h.appender.Checkpoints() {
		if id, ok := strings.CutPrefix(c.Name, CheckpointPrefix); ok && !strings.Contains(id, "/") && isDead(h.dir, id) {
			removals = append(removals, appender.Checkpoint{Name: c.Name, Remove: true})
		}
	}
	if len(removals) > 0 {
		_, _, _ = h.appender.AppendPacked(nil, removals...)
	}
	_ = sys.List(h.dir, func(name string) { // these may have died before their first batch
		if id, ok := strings.CutPrefix(name, lifeFilePrefix); ok {
			isDead(h.dir, id)
		}
	})
}

func (h *holder) lifetime() context.Context { return h.ctx }

func (h *holder) close() error {
	defer h.lock.Close()
	h.resign()
	if !isMoved(h.lock) { // otherwise the path may lead to another queue, with a holder of its own
		_ = os.Remove(filepath.Join(h.dir, socketName))
	}
	h.listener.Close()
	h.goroutines.Wait()
	h.forgetDeadWriters()
	return h.appender.Close()
}
