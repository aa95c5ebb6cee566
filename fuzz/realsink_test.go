//go:build faults && linux

package fuzz

import (
	"bytes"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/internal/sys"
	"github.com/chronq/chronq/internal/testq"
	"github.com/chronq/chronq/sink"
	"github.com/chronq/chronq/sink/filetarget"
	"github.com/chronq/chronq/sink/format"
	"github.com/chronq/chronq/sink/mirror"
)

// A work queue deletes what is acknowledged, so an early acknowledgement shows as a gap.
func TestRealPowerCutsLeaveAMirrorExact(t *testing.T) {
	withOwnMounts(t, func(t *testing.T) {
		disk, rng := newExt4(t, 64<<20), rand.New(rand.NewPCG(*firstSeed, 0))
		url, js := startNATS(t)
		_, err := js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "S", Subjects: []string{"in", "hole"}, Retention: jetstream.WorkQueuePolicy})
		require.NoError(t, err)
		open := func() *mirror.Mirror {
			m, err := mirror.Open(disk.dir(), url+"/S", mirror.WithSubject("in"), mirror.WithLogger(slog.New(slog.DiscardHandler)))
			require.NoError(t, err)
			return m
		}
		// A sync that races the shutdown can report success, which no machine without power would live to see.
		var dead atomic.Bool
		defer sys.Intercept(func(_ sys.Call, do func() error) error {
			if err := do(); !dead.Load() {
				return err
			}
			return syscall.EIO
		})()
		var want []string
		for range *realCuts {
			m := open()
			go func() { _ = m.Run(t.Context()) }()
			for extra := rng.IntN(100); m.Stats().Mirrored == 0 || extra > 0; extra-- {
				subject, text := "hole", fmt.Sprint(len(want))
				if rng.IntN(4) > 0 {
					subject, want = "in", append(want, text)
				}
				_, err := js.Publish(t.Context(), subject, []byte(text))
				require.NoError(t, err)
			}
			disk.writeBack(rng)
			dead.Store(true)
			disk.halt(true)
			_ = m.Close()
			dead.Store(false)
			disk.restart(true)
		}
		m := open()
		require.NoError(t, m.CatchUp(t.Context()))
		require.NoError(t, m.Close())
		require.Equal(t, want, testq.ReadAll(t, disk.dir()))
		t.Log(len(want), "messages")
	})
}

func TestRealPowerCutsKeepWhatTheFileTargetAcknowledged(t *testing.T) {
	withOwnMounts(t, func(t *testing.T) {
		disk, rng := newExt4(t, 64<<20), rand.New(rand.NewPCG(*firstSeed, 0))
		path := filepath.Join(disk.point, "out")
		line := func(n int) []byte { return fmt.Appendf(nil, "%05000d", n) }
		next := 0
		for cut := 0; cut <= *realCuts; cut++ {
			target, err := filetarget.New(path, filetarget.WithFormat(format.Lines))
			require.NoError(t, err)
			send := func() error {
				return target.Send(t.Context(), sink.Batch{Messages: []sink.Message{{Data: line(next)}}})
			}
			require.NoError(t, send())
			if next++; cut == *realCuts {
				require.NoError(t, target.Close())
				break
			}
			var dead atomic.Bool
			halted := make(chan struct{})
			time.AfterFunc(time.Duration(rng.IntN(3000))*time.Microsecond, func() { dead.Store(true); disk.halt(true); close(halted) })
			for send() == nil && !dead.Load() {
				next++
			}
			<-halted
			_ = target.Close()
			disk.restart(true)
		}
		data, err := os.ReadFile(path)
		require.NoError(t, err)
		n := -1
		for got := range bytes.Lines(data) {
			if got = got[:len(got)-1]; !bytes.Equal(got, line(n)) { // a repeat is allowed
				n++
				require.True(t, bytes.Equal(got, line(n)), "line %d", n)
			}
		}
		require.Equal(t, next-1, n)
		t.Log(next, "messages")
	})
}
