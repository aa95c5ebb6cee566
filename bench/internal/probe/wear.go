package probe

import (
	"os"
	"path/filepath"
	"time"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/bench/internal/report"
	"github.com/chronq/chronq/bench/internal/sys"
)

// The table of the wear probe, its rows, and the column that has a target.
const (
	WearTable   = "bytes written for each sync, from five seconds after a burst"
	WearTrickle = "5 MB, then 1 message a second"
	WearSteady  = "200 MB, then 1,000 messages a second"
	WearExcess  = "beyond 3x those appended"
)

// wear measures what the disk has to write once a fast producer has slowed down.
func (p *probe) wear() {
	p.wearAfter(WearTrickle, 5e6, 1)
	p.wearAfter(WearSteady, 200e6, 1000)
}

// wearAfter appends a burst, goes on at a low rate for five seconds, and measures the next four.
// With default settings the appender syncs once a second, so a figure for a second is one for a sync.
func (p *probe) wearAfter(row string, burstBytes, perSecond int) {
	const settling, measured = 5, 4
	dir := filepath.Join(p.Dir, "q")
	check(sys.SyncFileSystem(p.Dir)) // so that the device has no earlier work left
	a := must(appender.Open(dir))
	p.appendTo(a, p.scaled(burstBytes/usual, 1))

	tick := time.NewTicker(time.Duration(p.scaled(int(time.Second)/perSecond, 1000)))
	defer tick.Stop()
	appendFor := func(seconds int) {
		for range seconds * perSecond {
			<-tick.C
			p.appendTo(a, 1)
		}
	}
	appendFor(settling)
	dirtiedBefore := must(sys.Dirtied())
	deviceBefore, noDevice := sys.DeviceWrites(dir)
	appendFor(measured)

	appended := float64(perSecond * usual)
	written := float64(must(sys.Dirtied())-dirtiedBefore) / measured
	p.add(WearTable, row, "appended", report.Bytes, appended)
	p.add(WearTable, row, "pages dirtied", report.Bytes, written)
	if noDevice == nil { // the device's count includes the file system's journal
		written = float64(must(sys.DeviceWrites(dir))-deviceBefore) / measured
		p.add(WearTable, row, "to the device", report.Bytes, written)
	}
	p.add(WearTable, row, WearExcess, report.Bytes, max(0, written-3*appended))
	closeAll(a)
	check(os.RemoveAll(dir))
}
