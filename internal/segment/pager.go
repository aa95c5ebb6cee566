package segment

import "github.com/chronq/chronq/internal/sys"

const (
	// PagerStep is how far a reader may get between two calls of Pager.Reached.
	PagerStep = sys.HugePage

	// readAheadSize is how much one goroutine reads ahead. Two or three are at work at a time, which makes a cold read 20% faster.
	readAheadSize = 8 << 20
	// keptFromDisk is how much of what a reader gets from the disk stays in the page cache.
	// So a small queue is quick to read twice, and one that is read again and again ends up in the cache.
	keptFromDisk = 64 << 20
	// maxToDrop bounds what the rest of the process, by reading other files, can make a reader drop.
	maxToDrop = 64 << 20
)

// A Pager manages memory for one reader that goes forward through a queue. It changes speed and memory use, and no byte that is read.
//
// It unmaps the pages behind the reader, because the appender cannot drop a page from the cache while anybody maps it. That also
// leaves little to unmap at the end of a segment. For a reader that is behind the page cache it reads ahead in huge pages, and
// drops as much from the cache as it reads from the disk. So a long read does not push everything else out of memory.
type Pager struct {
	segment *Segment
	mapped  int // the pages below this offset, except the first huge one, are not mapped
	advised int // huge pages have been asked for up to this offset
	ahead   int // reading ahead has been started up to this offset

	counting bool
	diskRead int // what the process had read from disks at the last look
	cold     int // for how many more bytes the reader counts as behind the page cache
	toDrop   int // how much more it has read from disks than this reader has dropped
}

// Reached notes that the reader is done with the frames of s before offset.
func (p *Pager) Reached(s *Segment, offset int) {
	offset &^= PagerStep - 1
	if s == p.segment && offset == p.mapped {
		return
	}
	from := p.mapped
	if s != p.segment {
		p.advised, p.ahead = 0, 0
	}
	if s != p.segment || offset < from {
		from = offset
	}
	streaming := p.segment != nil
	p.segment, p.mapped = s, offset
	if !streaming || s.Compressed {
		return
	}
	if !s.Mark.Sealed {
		s.ReloadMark()
	}
	// The appender chooses the pages above the mark, and they cannot be dropped before they are written.
	drop := offset < s.Mark.Offset && p.fromDisk()
	if end := s.Mark.End() &^ (PagerStep - 1); end > max(offset, p.advised) {
		sys.ReadInHugePages(s.Mem, max(offset, p.advised), end)
		p.advised = end
	}
	p.readAhead(s, offset)
	if drop && s.Mark.Sealed && !s.dropAtClose { // for the first and last steps, which the lines below leave out
		s.dropAtClose, s.dropFrom = true, from
		p.toDrop -= s.Size % PagerStep
		if from == 0 {
			p.toDrop -= min(s.Size&^(PagerStep-1), PagerStep)
		}
	}
	if from = max(from, PagerStep); from >= offset { // the first huge page holds the marks and the index
		return
	} else if drop {
		s.DropCache(from, offset)
		p.toDrop -= offset - from
	} else {
		sys.UnmapPages(s.Mem, from, offset)
	}
}

// readAhead starts reading from the disk what a cold reader needs next, so that the disk works while the reader does.
func (p *Pager) readAhead(s *Segment, offset int) {
	p.cold = max(p.cold-PagerStep, 0)
	for p.ahead = max(p.ahead, offset); p.cold > 0 && p.ahead < min(offset+2*readAheadSize, p.advised); {
		from := p.ahead
		p.ahead = min(from+readAheadSize, p.advised)
		go sys.ReadPages(s.Mem, from, p.ahead) // if the segment is closed meanwhile, that call just fails
	}
}

// fromDisk reports whether the reader has more from the disk in the page cache than it may keep.
// The kernel counts reads for the whole process only. But unlike mincore, that count needs no permission to write the file.
func (p *Pager) fromDisk() bool {
	read := sys.BytesReadFromDisk()
	if !p.counting {
		p.counting, p.diskRead, p.toDrop = true, read, -keptFromDisk
	}
	if read > p.diskRead {
		p.cold = 4 * readAheadSize
	}
	p.diskRead, p.toDrop = read, min(p.toDrop+read-p.diskRead, maxToDrop)
	return p.toDrop > 0
}

// Jumped notes that the reader was moved, so that it has not read the pages in between.
func (p *Pager) Jumped() { p.segment = nil }
