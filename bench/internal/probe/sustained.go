package probe

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/edsrzf/mmap-go"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/bench/internal/report"
	"github.com/chronq/chronq/bench/internal/sys"
	"github.com/chronq/chronq/roll"
	"github.com/chronq/chronq/tailer"
)

// The tables of the sustained probe.
const (
	SustainedTable = "60 GB in batches with retention, until durable, beside plain files"
	MemoryTable    = "peaks while writing those 60 GB"
)

const (
	retained  = 2 << 30
	diskLimit = 10e9 // more than this at once is a failure
	stored    = 4 + usual
)

// sustained measures the disk before and after the queue, since a virtual disk's rate drifts.
func (p *probe) sustained() {
	total := p.scaled(60e9, 16<<20)
	plain := func() {
		p.diskRate("direct writes", sys.Direct, total/15)
		p.diskRate("buffered writes", 0, total/15)
	}
	plain()
	p.queueRate(total / stored)
	plain()
}

// diskRate writes a new file of about size bytes until it is durable. A second figure counts
// deleting it too, as retention must: that takes the disk's time where freed blocks are discarded.
func (p *probe) diskRate(row string, flag, size int) {
	const chunk = 4 << 20
	size = max(1, size/chunk) * chunk
	block := must(mmap.MapRegion(nil, chunk, mmap.RDWR, mmap.ANON, 0)) // aligned, as direct writes must be
	p.src.From(0).Fill(block, chunk)                                   // a disk may skip zeros
	path := filepath.Join(p.Dir, "plain")
	f := must(os.OpenFile(path, os.O_CREATE|os.O_WRONLY|flag, 0o600))
	nanos := timed(func() {
		check(sys.Reserve(f, int64(size)))
		for range size / chunk {
			must(f.Write(block))
		}
		check(sys.SyncData(f))
	})
	closeAll(f)
	deleting := timed(func() { check(os.Remove(path)) })
	check(block.Unmap())
	p.add(SustainedTable, row, "rate", report.Rate, float64(size)/nanos*1e3)
	p.add(SustainedTable, row, "with deleting", report.Rate, float64(size)/(nanos+deleting)*1e3)
}

// usage holds peaks.
type usage struct{ heap, resident, disk float64 }

func (p *probe) queueRate(messages int) {
	dir := filepath.Join(p.Dir, "q")
	a := must(appender.Open(dir, appender.WithRetention(roll.Retention{MaxBytes: retained})))
	const steps = 500
	var halves [2]usage
	nanos := timed(func() {
		for step := range steps {
			p.batchTo(a, messages/steps)
			halves[2*step/steps].raise(dir)
		}
		closeAll(a)
	})
	written := uint64(messages / steps * steps)
	p.add(SustainedTable, "chronq", "rate", report.Rate, float64(written*stored)/nanos*1e3)
	peaks := func(row string, first, second float64) {
		p.add(MemoryTable, row, "first half", report.Bytes, first)
		p.add(MemoryTable, row, "second half", report.Bytes, second)
		p.add(MemoryTable, row, "growth", report.Bytes, second-first)
	}
	peaks("heap", halves[0].heap, halves[1].heap)
	peaks("resident memory", halves[0].resident, halves[1].resident)
	peaks("disk", halves[0].disk, halves[1].disk)

	t := must(tailer.Open(dir))
	p.readFrom(t, int(written-t.NextIndex()))
	closeAll(t)
	check(os.RemoveAll(dir))
}

func (u *usage) raise(dir string) {
	u.heap = max(u.heap, liveHeap())
	u.resident = max(u.resident, float64(must(sys.Resident())))
	u.disk = max(u.disk, float64(diskUse(dir)))
	if u.disk > diskLimit {
		check(fmt.Errorf("the queue takes %s of disk, with retention at %s", report.Bytes.Format(u.disk), report.Bytes.Format(retained)))
	}
}
