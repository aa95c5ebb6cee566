package follow

import (
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestALogWithARotatedNameIsRotatedSeveralTimes(t *testing.T) {
	for mode, rotate := range rotations {
		t.Run(mode, func(t *testing.T) {
			runningAndStopped(t, []string{"*.log"}, func(r *rig, pause func()) {
				r.write("app.log", "a\n")
				r.expect("a")
				r.write("app.1.log", "b\n")
				want := "a|b"
				for _, lines := range []string{"cd", "efghijk", "lm"} {
					r.expect(want)
					pause()
					for _, line := range lines {
						rotate(r, "app.1.log")
						r.awaitClockTick("app.1.log")
						r.write("app.1.log", string(line)+"\n")
						want += "|" + string(line)
					}
				}
				r.shift("app.1.log")
				r.copy("app.1.log", "app.1.log.1") // the truncation is yet to come
				r.expect(want)
				assert.NotContains(r.t, r.said(), "lost")
			})
		})
	}
}

func TestTheDirectoryIsSwappedForACopy(t *testing.T) {
	for scans := range 8 {
		t.Run(fmt.Sprintf("%03b", scans), func(t *testing.T) {
			r := newRig(t, "logs/app.log*")
			require.NoError(t, os.Mkdir(r.path("logs"), 0o700))
			r.write("logs/app.log", "a\n")
			r.expect("a")
			rotateByRenaming(r, "logs/app.log")
			r.write("logs/app.log", "b\n")
			r.expect("a|b")
			r.until("the old file is let go", func() bool { return r.follower.openFiles == 1 })
			if r.seesWriters("logs/app.log") {
				r.follower.quietTime = time.Hour
			}
			require.NoError(t, os.CopyFS(r.path("copy"), os.DirFS(r.path("logs"))))
			for i, act := range []func(){
				func() { r.rename("logs", "old") },
				func() { r.rename("copy", "logs") },
				func() { require.NoError(t, os.RemoveAll(r.path("old"))) },
			} {
				if act(); scans>>i&1 == 1 {
					r.expect("a|b")
				}
			}
			r.write("logs/app.log", "c\n")
			r.expect("a|b|c")
			r.kill()
			r.expect("a|b|c")
			assert.NotContains(t, r.said(), "lost")
		})
	}
}

func TestAWriterStaysInADirectoryThatWasSwapped(t *testing.T) {
	r := newRig(t, "logs/app.log")
	require.NoError(t, os.Mkdir(r.path("logs"), 0o700))
	writer := r.open("logs/app.log", 0)
	defer writer.Close()
	r.writeTo(writer, "a\n")
	r.expect("a")
	r.follower.quietTime = time.Hour
	require.NoError(t, os.CopyFS(r.path("copy"), os.DirFS(r.path("logs"))))
	r.rename("logs", "old")
	r.rename("copy", "logs")
	r.expect("a")
	r.writeTo(writer, "b\n")
	r.expect("a|b")
	r.follower.quietTime = 0
	r.expect("a|b|a") // the new file is no full copy now
	assert.Contains(t, r.said(), "logs/app.log is in a new directory")
}

func TestAFileIsMovedOutOfAGlobAndBack(t *testing.T) {
	for _, back := range []string{"logs/a.log", "logs/b.log"} {
		t.Run(back, func(t *testing.T) {
			runningAndStopped(t, []string{"logs/*.log"}, func(r *rig, pause func()) {
				r.goneTime = time.Hour
				require.NoError(r.t, os.Mkdir(r.path("logs"), 0o700))
				r.write("logs/a.log", "a\n")
				r.expect("a")
				pause()
				r.rename("logs/a.log", "away")
				r.until("it is given up", func() bool { return len(r.follower.Status().Paths) == 0 })
				r.expect("a")
				pause()
				r.expect("a")
				r.write("away", "b\n")
				r.rename("away", back)
				r.expect("a|b")
				assert.Len(r.t, r.follower.Status().Paths, 1)
			})
		})
	}
}

func TestThePlacesOfGoneFilesAreKeptWithinLimits(t *testing.T) {
	r := newRig(t, "logs/*")
	r.goneTime = time.Hour
	require.NoError(t, os.Mkdir(r.path("logs"), 0o700))
	for i := range keepGone + 5 {
		r.write(fmt.Sprint("logs/f", i), "line\n")
	}
	r.until("all are read", func() bool { return len(r.stored()) == keepGone+5 })
	r.kill()
	r.rename("logs", "away")
	require.NoError(t, os.Mkdir(r.path("logs"), 0o700))
	r.until("the excess is forgotten", func() bool { return len(r.checkpoints()) == 1+2*keepGone })
	r.follower.goneTime = 0
	r.until("all are forgotten", func() bool { return len(r.checkpoints()) == 1 })
}
