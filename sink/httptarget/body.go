package httptarget

import (
	"bytes"
	"errors"
	"io"
	"net/http/httptrace"
	"sync/atomic"

	"github.com/klauspost/compress/gzip"

	"github.com/chronq/chronq/sink"
)

// requestBody is the body of one request. Its buffers serve the next request too, but only if
// no reader is left: a transport can go on reading a body after the response has come.
type requestBody struct {
	data    []byte // what is sent, which is either encoded or compressed
	readers atomic.Int32

	encoded    []byte
	compressed bytes.Buffer
	compressor *gzip.Writer
}

func (r *requestBody) fill(b sink.Batch, encode Encoder, compress bool) (err error) {
	r.encoded, err = encode(r.encoded[:0], b)
	r.data = r.encoded
	if err != nil || !compress {
		return err
	}
	if r.compressor == nil {
		r.compressor = gzip.NewWriter(nil)
	}
	r.compressed.Reset()
	r.compressor.Reset(&r.compressed)
	_, err = r.compressor.Write(r.encoded)
	err = errors.Join(err, r.compressor.Close())
	r.data = r.compressed.Bytes()
	return err
}

// open returns a type that the transport knows to be in memory, and so writes together with the headers.
func (r *requestBody) open() (io.ReadCloser, error) {
	r.readers.Add(1)
	return io.NopCloser(bytes.NewReader(r.data)), nil
}

// written is called by the transport when it has finished with a reader.
func (r *requestBody) written(info httptrace.WroteRequestInfo) {
	if info.Err == nil {
		r.readers.Add(-1)
	}
}
