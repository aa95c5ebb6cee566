package ingest

import (
	"compress/bzip2"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
)

// ErrCompression says that a file is compressed in a way that qdump cannot read.
var ErrCompression = errors.New("qdump reads .gz, .zst and .bz2")

// decompressors has the endings of compressed files. Those that qdump cannot read are nil.
var decompressors = map[string]func(io.Reader) (io.ReadCloser, error){
	".gz": openGzip, ".zst": openZstd, ".zstd": openZstd, ".bz2": openBzip2,
	".xz": nil, ".lz4": nil, ".lzma": nil, ".zip": nil,
}

func openGzip(r io.Reader) (io.ReadCloser, error) {
	text, err := gzip.NewReader(r)
	if errors.Is(err, io.EOF) {
		return nil, io.ErrUnexpectedEOF
	}
	return text, err
}

func openBzip2(r io.Reader) (io.ReadCloser, error) { return io.NopCloser(bzip2.NewReader(r)), nil }

func openZstd(r io.Reader) (io.ReadCloser, error) {
	text, err := zstd.NewReader(r, zstd.WithDecoderConcurrency(1))
	if err != nil {
		return nil, err
	}
	return text.IOReadCloser(), nil
}

// CutCompression returns a file's name without the ending that says it is compressed, and whether it has one.
func CutCompression(name string) (plain string, compressed bool) {
	ending := filepath.Ext(name)
	if _, compressed = decompressors[strings.ToLower(ending)]; compressed {
		return strings.TrimSuffix(name, ending), true
	}
	return name, false
}

// Decompress returns the content of a compressed file, which r reads. Its name says which kind it is.
func Decompress(name string, r io.Reader) (io.ReadCloser, error) {
	ending := strings.ToLower(filepath.Ext(name))
	open := decompressors[ending]
	if open == nil {
		return nil, fmt.Errorf("%w, but not %s: decompress it into a pipe", ErrCompression, ending)
	}
	return open(r)
}
