package probe

import (
	"os"
	"path/filepath"
	"sync"

	"github.com/edsrzf/mmap-go"

	"github.com/chronq/chronq/bench/internal/report"
	"github.com/chronq/chronq/bench/internal/sys"
)

const supplyTable = "new file pages, faulted in and not filled: the limit for any mapped queue"

func (p *probe) supply() {
	for range 3 * p.Runs {
		p.add(supplyTable, "one core", "rate", report.Rate, p.supplyRate(1))
		p.add(supplyTable, "two cores", "rate", report.Rate, p.supplyRate(2))
	}
}

// supplyRate has workers take turns at the huge pages of a new file, and returns MB/s.
func (p *probe) supplyRate(workers int) float64 {
	const huge = 2 << 20
	size := p.scaled(150, workers) * huge
	path := filepath.Join(p.Dir, "pages")
	f := must(os.Create(path))
	check(sys.Reserve(f, int64(size)))
	mem := must(mmap.Map(f, mmap.RDWR, 0))
	sys.HugePages(mem)
	nanos := timed(func() {
		var all sync.WaitGroup
		for worker := range workers {
			all.Go(func() {
				for start := worker * huge; start < size; start += workers * huge {
					for at := start; at < start+huge; at += os.Getpagesize() {
						mem[at] = 1
					}
				}
			})
		}
		all.Wait()
	})
	check(mem.Unmap())
	check(os.Remove(path))
	closeAll(f)
	return float64(size) / nanos * 1e3
}
