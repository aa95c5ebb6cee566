// Package probe holds the measurements of chronq alone. Each runs in a process
// of its own, so that the heap, descriptors and CPU time it sees are its own.
package probe

import (
	"fmt"
	"io"
	"os/exec"
	"runtime"
	"time"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/bench/internal/contender"
	"github.com/chronq/chronq/bench/internal/load"
	"github.com/chronq/chronq/bench/internal/report"
	"github.com/chronq/chronq/bench/internal/sys"
	"github.com/chronq/chronq/tailer"
)

const usual = 64 // bytes in a message

// Env is what a probe is given.
type Env struct {
	Dir   string // empty, and removed afterwards
	Logs  string // a directory of real logs, if any
	Runs  int
	Scale float64 // multiplies counts and volumes
	// Child returns the command that runs another probe in the same Env.
	Child func(name string) (*exec.Cmd, error) `json:"-"`
}

// Run runs the named probe.
func Run(name string, env Env) (figures report.Figures, err error) {
	run, ok := map[string]func(*probe){
		"allocs":       (*probe).allocs,
		"footprint":    (*probe).footprint,
		"idle":         (*probe).idle,
		"supply":       (*probe).supply,
		"wear":         (*probe).wear,
		"seek":         (*probe).seek,
		"sustained":    (*probe).sustained,
		"crash":        (*probe).crash,
		"crash-victim": (*probe).crashVictim,
		"segments":     (*probe).segments,
		"wide":         (*probe).wide,
		"wide-1cpu":    func(p *probe) { runtime.GOMAXPROCS(1); p.wide() },
		"wide-cold":    (*probe).wideCold,
	}[name]
	if !ok {
		return nil, fmt.Errorf("no probe %q", name)
	}
	defer func() {
		switch r := recover().(type) {
		case nil:
		case failure:
			err = r.error
		default:
			panic(r)
		}
	}()
	p := &probe{Env: env, src: load.Fixed(usual)}
	run(p)
	return p.figures, nil
}

type probe struct {
	Env
	src     *load.Source // message i of a queue is src.From(i).Next()
	figures report.Figures
}

// failure carries an error from check to Run. A probe is a script in which any
// error is the end, and its process exits right after, so it needs no cleanup.
type failure struct{ error }

func check(err error) {
	if err != nil {
		panic(failure{err})
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

func expect[T comparable](what string, got, want T) {
	if got != want {
		check(fmt.Errorf("%s is %v, not %v", what, got, want))
	}
}

func closeAll(all ...io.Closer) {
	for _, c := range all {
		check(c.Close())
	}
}

func (p *probe) scaled(n, least int) int { return max(least, int(float64(n)*p.Scale)) }

func (p *probe) add(table, row, column string, unit report.Unit, value float64) {
	p.figures.Add(report.Key{Table: table, Row: row, Column: column}, 0, unit, value)
}

// appendTo appends the n messages that come next in a's queue.
func (p *probe) appendTo(a *appender.Appender, n int) {
	check(contender.Appends{Appender: a}.Write(p.src.From(a.NextIndex()), n))
}

// batchTo is appendTo in batches.
func (p *probe) batchTo(a *appender.Appender, n int) {
	_, largest := p.src.Sizes()
	check((&contender.Batches{Appender: a, Largest: largest}).Write(p.src.From(a.NextIndex()), n))
}

// readFrom reads and checks the n messages that come next, without waiting.
func (p *probe) readFrom(t *tailer.Tailer, n int) {
	check(contender.Tries{Tailer: t}.Read(p.src.From(t.NextIndex()), n))
}

// next returns t's next message, which must be there, and right for its index.
func (p *probe) next(t *tailer.Tailer) tailer.Message {
	msg, ok, err := t.TryNext()
	check(err)
	if !ok {
		check(contender.ErrEmpty)
	}
	if !p.src.From(msg.Index).Check(msg.Data) {
		check(load.ErrWrong)
	}
	return msg
}

// timed returns the nanoseconds that f takes.
func timed(f func()) float64 {
	start := time.Now()
	f()
	return float64(time.Since(start))
}

func liveHeap() float64 {
	runtime.GC()
	runtime.GC() // the first only moves pooled objects aside
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return float64(m.HeapAlloc)
}

func diskUse(dir string) int64 { return must(sys.DiskUse(dir)) }
