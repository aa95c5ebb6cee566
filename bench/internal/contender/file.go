package contender

import (
	"io"
	"os"
	"path/filepath"

	"github.com/chronq/chronq/bench/internal/load"
	"github.com/chronq/chronq/bench/internal/sys"
)

// plainFile holds messages of one size back to back.
type plainFile struct {
	file *os.File
	buf  []byte
}

func openFileWriter(q Queue) (Writer, error) {
	f, err := os.Create(filepath.Join(q.Dir, "plain"))
	return plainFile{file: f}, err
}

func openFileReader(q Queue) (Reader, error) {
	f, err := os.Open(filepath.Join(q.Dir, "plain"))
	return plainFile{file: f, buf: make([]byte, q.Size)}, err
}

func (p plainFile) Write(src *load.Source, n int) error {
	for range n {
		if _, err := p.file.Write(src.Next()); err != nil {
			return err
		}
		if err := sys.SyncData(p.file); err != nil {
			return err
		}
	}
	return nil
}

func (p plainFile) Read(want *load.Source, n int) error {
	for range n {
		if _, err := io.ReadFull(p.file, p.buf); err != nil {
			return emptyIf(err, io.EOF)
		}
		if !want.Check(p.buf) {
			return load.ErrWrong
		}
	}
	return nil
}

func (p plainFile) Close() error { return p.file.Close() }
