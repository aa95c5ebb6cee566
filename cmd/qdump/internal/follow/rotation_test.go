package follow

import (
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestRotationsToUnusualNamesPassWhileStopped(t *testing.T) {
	for format, name := range map[string]string{
		"app.log.%d.old": "app.log", "app.log-0%dJan2027": "app.log", "app.log.2027-01-0%dT10:00:00+01:00": "app.log",
		"@400000006b3b5a1f0000000%d.s": "current",
	} {
		t.Run(format, func(t *testing.T) {
			r := newRig(t, name)
			r.write(name, "a\n")
			r.expect("a")
			r.kill()
			for i, line := range []string{"b\n", "c\n", "d\n"} {
				r.rename(name, fmt.Sprintf(format, i+1))
				r.write(name, line)
			}
			r.expect("a|b|c|d")
		})
	}
}

func TestAnUnusualNameIsNotReadUnlessRotationGivesIt(t *testing.T) {
	r := newRig(t, "app.log")
	r.write("app.log", "a\n")
	r.expect("a")
	rotateByRenaming(r, "app.log")
	r.write("app.log.1.sha256", "a checksum\n")
	r.write("app.log", "b\n")
	r.expect("a|b")
}

func TestALinkIsPointedAtOneDatedFileAfterAnother(t *testing.T) {
	runningAndStopped(t, []string{"current"}, func(r *rig, pause func()) {
		r.write("app-2027-01-01.log", "before the first run\n")
		for i, line := range []string{"a\n", "b\n", "c\n", "d\n"} {
			name := fmt.Sprintf("app-2027-01-%02d.log", i+2)
			r.write(name, line)
			require.NoError(r.t, os.Symlink(name, r.path("next")))
			if r.rename("next", "current"); i == 0 {
				r.expect("a")
				pause()
			}
		}
		r.expect("a|b|c|d")
	})
}

func TestAFileIsMovedToAnotherFollowedNameAndCompressed(t *testing.T) {
	runningAndStopped(t, []string{"app.log", "old/*"}, func(r *rig, pause func()) {
		require.NoError(r.t, os.Mkdir(r.path("old"), 0o700))
		r.write("app.log", "a\n")
		r.expect("a")
		pause()
		r.write("app.log", "b\n")
		r.rename("app.log", "old/app.log.1")
		r.compress("old/app.log.1")
		r.expect("a|b")
		r.write("app.log", "c\n")
		r.expect("a|b|c")
		r.kill()
		r.expect("a|b|c")
		assert.NotContains(r.t, r.said(), "lost")
	})
}

func TestSeveralCopiesOfALiveFileAreNotRead(t *testing.T) {
	runningAndStopped(t, []string{"app.log*"}, func(r *rig, pause func()) {
		r.write("app.log", "a\n")
		r.expect("a")
		pause()
		for _, line := range []string{"b\n", "c\n", "d\n"} {
			r.shift("app.log")
			r.copy("app.log", "app.log.1")
			r.write("app.log", line)
		}
		r.expect("a|b|c|d")
	})
}

func TestATruncatedFileIsNotTakenForItsOwnCopy(t *testing.T) {
	r := newRig(t, "*.log")
	r.write("app.log", "")
	r.write("app.1.log", "2027-01-31 a longer line\n")
	r.expect("2027-01-31 a longer line")
	before, err := os.Stat(r.path("app.1.log"))
	require.NoError(t, err)
	r.truncate("app.1.log")
	r.write("app.1.log", "2027-01-31 short\n")
	require.NoError(t, os.Chtimes(r.path("app.1.log"), before.ModTime(), before.ModTime()))
	r.expect("2027-01-31 a longer line|2027-01-31 short")
}

func TestACompressionThatCannotBeReadHoldsNothingUp(t *testing.T) {
	r := newRig(t, "app.log")
	r.write("app.log", "a\n")
	r.expect("a")
	r.follower.quietTime = time.Hour
	original, err := os.Stat(r.path("app.log"))
	require.NoError(t, err)
	r.write("app.log.1.xz", "\xfd7zXZ\x00")
	require.NoError(t, os.Chtimes(r.path("app.log.1.xz"), original.ModTime(), original.ModTime()))
	r.remove("app.log")
	r.write("app.log", "b\n")
	r.expect("a|b")
	assert.Zero(t, r.follower.Status().LostFiles, r.said())

	r.kill()
	r.write("app.log.2.xz", "\xfd7zXZ\x00")
	require.NoError(t, os.Chtimes(r.path("app.log.2.xz"), time.Now(), time.Now()))
	rotateByRenaming(r, "app.log")
	r.write("app.log", "c\n")
	r.expect("a|b|c")
	assert.Contains(t, r.said(), "app.log.2.xz cannot be read, so its lines are not stored")
}

func TestAScanComesAtEachStepOfAMoveToAnotherFollowedDirectory(t *testing.T) {
	for scans := range 16 {
		t.Run(fmt.Sprintf("%04b", scans), func(t *testing.T) {
			r := newRig(t, "app.log", "old/*")
			require.NoError(t, os.Mkdir(r.path("old"), 0o700))
			r.write("app.log", "a\n")
			r.expect("a")
			for _, line := range []string{"b\n", "c\n", "d\n"} {
				r.write("app.log", line)
				for i, act := range []func(){
					func() { r.shift("old/app.log"); r.rename("app.log", "old/app.log.1"); r.write("app.log", "") },
					func() { r.write("old/app.log.1.gz", "") },
					func() {
						r.copy("old/app.log.1", "tmp")
						r.compress("tmp")
						r.copy("tmp.gz", "old/app.log.1.gz")
						r.remove("tmp.gz")
					},
					func() { r.remove("old/app.log.1") },
				} {
					if act(); scans>>i&1 == 1 {
						r.step()
					}
				}
				r.until("it is read", func() bool { return slices.Contains(r.stored(), line[:1]) })
			}
			r.until("the old files are let go", func() bool { return r.follower.openFiles == 1 })
			r.expect("a|b|c|d")
			assert.NotContains(t, r.said(), "lost")
		})
	}
}

func TestALogWithARotatedNameIsRotatedInItsTurn(t *testing.T) {
	for mode, rotate := range rotations {
		t.Run(mode, func(t *testing.T) {
			runningAndStopped(t, []string{"*.log"}, func(r *rig, pause func()) {
				r.write("app.log", "a\n")
				r.expect("a")
				r.write("app.1.log", "b\n")
				r.expect("a|b")
				pause()
				r.write("app.1.log", "c\n")
				rotate(r, "app.1.log")
				r.write("app.1.log", "d\n")
				r.expect("a|b|c|d")
			})
		})
	}
}

func TestASmallFileWrittenJustAfterATruncationIsNoCopy(t *testing.T) {
	r := newRig(t, "app.log")
	r.write("app.log", "2027-01-31 a longer line\n")
	r.expect("2027-01-31 a longer line")
	before, err := os.Stat(r.path("app.log"))
	require.NoError(t, err)
	r.truncate("app.log")
	r.write("app.log", "2027-01-31 short\n")
	rotateByCopying(r, "app.log")
	require.NoError(t, os.Chtimes(r.path("app.log.1"), before.ModTime(), before.ModTime()))
	r.expect("2027-01-31 a longer line|2027-01-31 short")
}

func TestANewFileGetsTheInodeOfACopyThatWasDeleted(t *testing.T) {
	r := newRig(t, "app.log", "other.log")
	writer := r.open("app.log", 0)
	defer writer.Close()
	r.writeTo(writer, "a\n")
	r.expect("a")
	r.follower.quietTime = time.Hour
	r.compress("app.log")
	r.expect("a")
	r.rename("app.log.gz", "other.log") // with the truncation, this is a deletion and a sure reuse of the inode
	r.truncate("other.log")
	r.write("other.log", "b\n")
	r.expect("a|b")
}
