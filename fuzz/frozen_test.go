//go:build faults && linux

package fuzz

import (
	"bufio"
	"encoding/binary"
	"errors"
	"os/exec"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/internal/testq"
	"github.com/chronq/chronq/sink"
)

// whileFrozen runs f with the file system frozen, and fails if f ends only after the thaw.
// Another process freezes it, and thaws it after 20 s at the latest, since this one may come to a standstill.
func (m *mount) whileFrozen(f func()) {
	own, err := m.openOwn()
	require.NoError(m.t, err)
	require.NoError(m.t, own.Close())
	cmd := exec.Command("bash", "-c", `fsfreeze -f "$0" || exit; echo frozen; read -t 20; late=$?; fsfreeze -u "$0"; exit $late`, m.point)
	in, err := cmd.StdinPipe()
	require.NoError(m.t, err)
	out, err := cmd.StdoutPipe()
	require.NoError(m.t, err)
	require.NoError(m.t, cmd.Start())
	defer func() {
		_, _ = in.Write([]byte("thaw\n"))
		require.NoError(m.t, cmd.Wait(), "the process stood still until the thaw")
	}()
	_, err = bufio.NewReader(out).ReadString('\n')
	require.NoError(m.t, err)
	f()
}

func TestAFrozenFileSystemStopsOnlyASinksWorker(t *testing.T) {
	withOwnMounts(t, func(t *testing.T) {
		for name, c := range map[string]struct {
			opts           []sink.Option
			burst          int // messages in each millisecond
			frozen, rounds int // the milliseconds of each freeze, and their number
		}{
			"a trickle": {nil, 1, 4000, 1},
			"a stream":  {[]sink.Option{sink.WithMemoryLimit(1 << 20), sink.WithAppender(appender.WithSegmentSize(4 << 20))}, 100, 100, 8},
			"shared":    {[]sink.Option{sink.WithMemoryLimit(1 << 20), sink.WithShared()}, 100, 100, 3},
		} {
			t.Run(name, func(t *testing.T) {
				disk := newExt4(t, 256<<20)
				s, err := sink.Open(disk.dir(), c.opts...)
				require.NoError(t, err)
				stop, accepted := make(chan struct{}), make(chan uint64)
				go func() { accepted <- produce(t, s, c.burst, stop) }()

				var longest time.Duration
				for range c.rounds {
					require.NoError(t, s.Flush(t.Context()))
					disk.whileFrozen(func() {
						start := time.Now()
						// It goes on until messages pile up, which shows that the worker waits.
						for last := start; time.Since(start) < time.Duration(c.frozen)*time.Millisecond || s.Stall().Pending < 10; last = time.Now() {
							require.Less(t, time.Since(start), 20*time.Second, "the process stood still, or the worker never waited")
							time.Sleep(time.Millisecond)
							runtime.GC()
							mem, err := unix.Mmap(-1, 0, 1<<20, unix.PROT_READ, unix.MAP_ANON|unix.MAP_PRIVATE) // as a growing heap does
							require.NoError(t, errors.Join(err, unix.Munmap(mem)))
							longest = max(longest, time.Since(last))
						}
					})
				}
				close(stop)
				want := <-accepted
				require.NoError(t, s.Close(t.Context()))
				t.Logf("%d messages; the longest sleep, collection and mmap while frozen took %v", want, longest)

				var next uint64
				for msg, err := range testq.Tailer(t, disk.dir()).All() {
					if err != nil || binary.LittleEndian.Uint64(msg.Data) != next {
						require.Failf(t, "wrong message", "at %d: %v", next, err)
					}
					next++
				}
				require.Equal(t, want, next)
			})
		}
	})
}

// produce emits numbered messages until stop is closed, and returns how many the sink accepted.
func produce(t *testing.T, s *sink.Sink, burst int, stop <-chan struct{}) (accepted uint64) {
	msg := make([]byte, 100)
	for {
		for range burst {
			binary.LittleEndian.PutUint64(msg, accepted)
			if err := s.TryEmit(msg); err == nil {
				accepted++
			} else {
				assert.ErrorIs(t, err, sink.ErrFull)
			}
		}
		select {
		case <-stop:
			return accepted
		case <-time.After(time.Millisecond):
		}
	}
}
