package shared

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"syscall"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/internal/packed"
	"github.com/chronq/chronq/queue"
)

// A request is its header, its changes to checkpoints and its packed messages. A reply is its header and a value or an
// error's text. The headers are the structs below, little-endian and without padding. A change is three packed
// items: the name, the value, and one that is empty unless the name is to be removed.

// protocol starts every request. A change to the protocol needs a new last byte.
var protocol = [4]byte{'C', 'Q', 'W', 1}

// MaxChangeBytes bounds the names and values of the changes in one batch, with ChangeOverhead for each change.
const MaxChangeBytes, ChangeOverhead = 16 << 20, 16

type kind uint32

const (
	kindAppend kind = iota
	kindSync
	kindInit // sets one checkpoint unless it exists
	kindCount
)

type requestHeader struct {
	Protocol                 [4]byte
	Kind                     kind
	Writer                   writerID
	Batch                    uint64 // the number of the batch to append, from 1
	Acked                    uint64 // the number of the last batch that any holder acknowledged
	ChangeBytes, PackedBytes uint32
}

type request struct {
	requestHeader
	changes []appender.Checkpoint
	packed  []byte
}

type replyHeader struct {
	Kind   kind   // of the request
	Causes uint32 // 0 for success; else bit 0, and bit i+1 for each of causes that the error is
	Lost   uint64 // the number of the writer's last batch that was acknowledged and then lost, or 0
	Bytes  uint32
}

type reply struct {
	replyHeader
	value []byte
}

// causes are the errors that errors.Is still finds in an error from another process.
var causes = []error{queue.ErrFailed, queue.ErrTooLarge, queue.ErrBadBatch, queue.ErrUnsupported, syscall.ENOSPC, syscall.EDQUOT, syscall.EIO}

func writeRequest(conn net.Conn, r *request) error {
	var changes []byte
	for _, c := range r.changes {
		var remove []byte
		if c.Remove {
			remove = []byte{1}
		}
		changes = packed.Append(packed.Append(packed.Append(changes, []byte(c.Name)), c.Value), remove)
	}
	r.Protocol, r.ChangeBytes, r.PackedBytes = protocol, uint32(len(changes)), uint32(len(r.packed))
	return write(conn, &r.requestHeader, changes, r.packed)
}

// write sends the parts in one piece, even if other goroutines write too.
func write(conn net.Conn, header any, parts ...[]byte) error {
	head, err := binary.Append(nil, binary.LittleEndian, header)
	if err == nil {
		buffers := append(net.Buffers{head}, parts...)
		_, err = buffers.WriteTo(conn)
	}
	return err
}

// readRequest reads a request whose bytes lie in buf. The buffer grows only as bytes arrive, whatever the header claims.
func readRequest(in io.Reader, buf *bytes.Buffer) (r request, err error) {
	if err := binary.Read(in, binary.LittleEndian, &r.requestHeader); err != nil {
		return r, err
	}
	if r.Protocol != protocol || r.Kind >= kindCount || r.ChangeBytes > MaxChangeBytes || r.PackedBytes > queue.MaxBatchSize {
		return request{}, fmt.Errorf("%w: the process that has the queue does not understand the request, and may be another version", queue.ErrUnsupported)
	}
	buf.Reset()
	if _, err := io.CopyN(buf, in, int64(r.ChangeBytes)+int64(r.PackedBytes)); err != nil {
		return r, err
	}
	changes := buf.Next(int(r.ChangeBytes))
	if n, whole := packed.Count(changes); !whole || n%3 != 0 || r.Kind == kindInit && n != 3 {
		return r, fmt.Errorf("%w: its changes to checkpoints are not whole", queue.ErrBadBatch)
	}
	for item := range slices.Chunk(slices.Collect(packed.All(changes)), 3) {
		r.changes = append(r.changes, appender.Checkpoint{Name: string(item[0]), Value: item[1], Remove: len(item[2]) > 0})
	}
	r.packed = buf.Bytes()
	return r, nil
}

func writeReply(conn net.Conn, k kind, r reply, err error) error {
	if err != nil {
		r.Causes, r.value = 1, []byte(err.Error())
		for i, cause := range causes {
			if errors.Is(err, cause) {
				r.Causes |= 2 << i
			}
		}
	}
	r.Kind, r.Bytes = k, uint32(len(r.value))
	return write(conn, &r.replyHeader, r.value)
}

func readReply(in io.Reader) (r reply, err error) {
	if err := binary.Read(in, binary.LittleEndian, &r.replyHeader); err != nil {
		return r, err
	}
	if r.Kind >= kindCount || r.Bytes > MaxChangeBytes {
		return r, queue.ErrUnsupported
	}
	r.value = make([]byte, r.Bytes)
	_, err = io.ReadFull(in, r.value)
	return r, err
}

// remoteError is the error in a reply.
type remoteError reply

func (e *remoteError) Error() string {
	return "the process that has the queue says: " + string(e.value)
}

func (e *remoteError) Is(target error) bool {
	i := slices.Index(causes, target)
	return i >= 0 && e.Causes&(2<<i) != 0
}
