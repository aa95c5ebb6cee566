package contender

import (
	"errors"
	"io"
	"os"
	"path/filepath"

	"github.com/edsrzf/mmap-go"

	"github.com/chronq/chronq/bench/internal/load"
	"github.com/chronq/chronq/bench/internal/sys"
)

// directBlock is the size of one direct write or read. The kernel splits it into requests that run in parallel.
const directBlock = 16 << 20

// directFile measures the disk itself. It moves as many bytes as the messages
// would take, rounded up to whole blocks, and bypasses the page cache.
type directFile struct {
	file  *os.File
	block mmap.MMap // a mapping is aligned, as direct I/O needs
	size  int
}

func openDirect(q Queue, flag int) (*directFile, error) {
	f, err := os.OpenFile(filepath.Join(q.Dir, "direct"), flag|sys.Direct, 0o600)
	if err != nil {
		return nil, err
	}
	block, err := mmap.MapRegion(nil, directBlock, mmap.COPY, mmap.ANON, 0)
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	sys.HugePages(block)
	load.Fixed(q.Size).Fill(block, directBlock) // a disk may skip zeros
	return &directFile{f, block, q.Size}, nil
}

func openDirectWriter(q Queue) (Writer, error) { return openDirect(q, os.O_CREATE|os.O_WRONLY) }
func openDirectReader(q Queue) (Reader, error) { return openDirect(q, os.O_RDONLY) }

func (d *directFile) blocks(messages int) int {
	return (messages*d.size + directBlock - 1) / directBlock
}

func (d *directFile) Write(_ *load.Source, n int) error {
	err := sys.Reserve(d.file, int64(d.blocks(n))*directBlock)
	for i := 0; i < d.blocks(n) && err == nil; i++ {
		_, err = d.file.Write(d.block)
	}
	return err
}

func (d *directFile) Read(_ *load.Source, n int) (err error) {
	for i := 0; i < d.blocks(n) && err == nil; i++ {
		_, err = io.ReadFull(d.file, d.block)
	}
	return emptyIf(err, io.EOF)
}

func (d *directFile) Sync() error  { return sys.SyncData(d.file) }
func (d *directFile) Close() error { return errors.Join(d.block.Unmap(), d.file.Close()) }
