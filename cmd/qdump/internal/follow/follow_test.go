package follow

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/cmd/qdump/internal/ingest"
)

// runningAndStopped runs a test twice. In the second run, pause kills the follower.
func runningAndStopped(t *testing.T, patterns []string, test func(r *rig, pause func())) {
	t.Run("running", func(t *testing.T) { test(newRig(t, patterns...), func() {}) })
	t.Run("stopped", func(t *testing.T) {
		r := newRig(t, patterns...)
		test(r, r.kill)
	})
}

var appLog = []string{"app.log"}

func joinIndented(timeout time.Duration) func(*ingest.Job) {
	return func(j *ingest.Job) { j.Multiline = &ingest.Multiline{Timeout: timeout, MaxBytes: 1 << 20} }
}

func TestARestartGoesOnInsideALineAndABlock(t *testing.T) {
	r := newRig(t, "app.log")
	r.prepare = joinIndented(time.Hour)
	r.write("app.log", "one\ntwo\n more\n ha")
	r.expect("one")
	r.kill()
	r.write("app.log", "lf\nthree\n")
	r.expect("one|two\n more\n half")
	r.kill()
	r.prepare = joinIndented(time.Millisecond)
	r.expect("one|two\n more\n half|three")
}

func TestSeveralRotationsPass(t *testing.T) {
	for mode, rotate := range rotations {
		for _, pattern := range []string{"app.log", "*"} {
			t.Run(mode+" "+pattern, func(t *testing.T) {
				runningAndStopped(t, []string{pattern}, func(r *rig, pause func()) {
					r.write("app.log", "a\n")
					r.expect("a")
					pause()
					// Where qdump cannot tell that the writer has left, a line without an end is stored later than the next file's.
					end := "\n"
					if r.seesWriters("app.log") {
						end = ""
					}
					for _, text := range []string{"b\nno newline" + end, "c\n", "", "d\n"} {
						r.write("app.log", text)
						rotate(r, "app.log")
					}
					r.write("app.log", "e\n")
					r.expect("a|b|no newline|c|d|e")
					pause()
					rotate(r, "app.log")
					r.write("app.log", "f\n")
					r.expect("a|b|no newline|c|d|e|f")
					assert.NotContains(r.t, r.said(), "lost")
				})
			})
		}
	}
}

func TestNumbersOrderFilesOfTheSameTime(t *testing.T) {
	for _, numbers := range []string{"123", "321"} {
		t.Run(numbers, func(t *testing.T) {
			r := newRig(t, "app.log")
			r.write("app.log", "a\n")
			r.expect("a")
			for i, line := range []string{"b\n", "c\n", "d\n"} {
				r.rename("app.log", "app.log."+numbers[i:i+1])
				r.write("app.log", line)
			}
			now := time.Now()
			for _, name := range []string{"app.log.1", "app.log.2", "app.log.3"} {
				require.NoError(t, os.Chtimes(r.path(name), now, now))
			}
			r.expect("a|b|c|d")
		})
	}
}

func TestFilesThatAreAlikeAreNotConfused(t *testing.T) {
	banner := strings.Repeat("=", 2*headBytes)
	for mode, rotate := range rotations {
		t.Run(mode, func(t *testing.T) {
			runningAndStopped(t, appLog, func(r *rig, pause func()) {
				r.write("app.log", banner+"\n")
				r.expect(banner)
				pause()
				r.write("app.log", "first\n")
				for _, line := range []string{"second", "3"} {
					rotate(r, "app.log")
					r.write("app.log", banner+"\n"+line+"\n")
				}
				r.expect(banner + "|first|" + banner + "|second|" + banner + "|3")
			})
		})
	}
	t.Run("the same line each time", func(t *testing.T) {
		runningAndStopped(t, appLog, func(r *rig, pause func()) {
			r.write("app.log", "tick\n")
			r.expect("tick")
			pause()
			for range 2 {
				rotateByRenaming(r, "app.log")
				r.write("app.log", "tick\n")
			}
			r.expect("tick|tick|tick")
		})
	})
	t.Run("side by side", func(t *testing.T) {
		runningAndStopped(t, []string{"*.log"}, func(r *rig, pause func()) {
			r.write("a.log", "same\n")
			r.expect("same")
			pause()
			r.write("b.log", "same\n")
			r.expect("same|same")
		})
	})
	t.Run("one inode, and only the middle differs", func(t *testing.T) {
		r := newRig(t, "app.log")
		r.write("app.log", banner+"\n1\n"+banner+"\n")
		r.expect(banner + "|1|" + banner)
		r.kill()
		r.truncate("app.log")
		r.write("app.log", banner+"\n2\n"+banner+"\n")
		r.expect(banner + "|1|" + banner + "|" + banner + "|2|" + banner)
	})
}

func TestAFileIsReadOnceUnderAnyName(t *testing.T) {
	runningAndStopped(t, []string{"a.log", "b.log", "link.log"}, func(r *rig, pause func()) {
		require.NoError(r.t, os.Symlink("a.log", r.path("link.log")))
		r.write("a.log", "one\n")
		r.expect("one")
		pause()
		r.rename("a.log", "b.log")
		r.write("b.log", "two\n")
		r.expect("one|two")
		pause()
		r.write("tmp", "one\ntwo\nthree\n")
		r.rename("tmp", "b.log")
		r.expect("one|two|three")
		pause()
		r.write("b.log", "four\n")
		r.rename("b.log", "any name")
		r.write("b.log", "five\n")
		r.expect("one|two|three|four|five")
		assert.NotContains(r.t, r.said(), "lost")
	})
}

func TestAFileThatWasRenamedBetweenTwoCommandLinesIsReadOnce(t *testing.T) {
	r := newRig(t, "a.log")
	r.write("a.log", "one\n")
	r.expect("one")
	r.kill()
	r.rename("a.log", "b.log")
	r.write("b.log", "two\n")
	r.patterns = []string{"b.log"}
	r.expect("one|two")
	assert.Len(t, r.checkpoints(), 3, "one for the pattern, and two for the file")
}

func TestALateWriterFinishesItsLineInTheOldFile(t *testing.T) {
	for _, mode := range []string{"create", "compress"} {
		t.Run(mode, func(t *testing.T) {
			r := newRig(t, "app.log")
			writer := r.open("app.log", 0)
			r.writeTo(writer, "one\nla")
			r.expect("one")
			r.follower.quietTime = time.Hour
			rotations[mode](r, "app.log")
			r.write("app.log", "two\n")
			r.expect("one|two")
			r.writeTo(writer, "te\n")
			r.expect("one|two|late")
			writer.Close()
			r.follower.quietTime = 0
			r.until("the old file is let go", func() bool { return r.follower.openFiles == 1 })
			r.kill()
			rotations[mode](r, "app.log")
			r.write("app.log", "three\n")
			r.expect("one|two|late|three")
		})
	}
}

func TestADeletedFileIsLetGoWhileItsWriterHoldsIt(t *testing.T) {
	r := newRig(t, "app.log")
	writer := r.open("app.log", 0)
	defer writer.Close()
	r.writeTo(writer, "one\nlast")
	r.expect("one")
	r.remove("app.log")
	r.until("it is closed", func() bool { return r.follower.openFiles == 0 })
	r.expect("one|last")
	r.write("app.log", "one\nlast\n")
	r.expect("one|last|one|last")
}

func TestAFullDiskOutlastsTheRotatedFiles(t *testing.T) {
	r := newRig(t, "app.log")
	r.write("app.log", "0\n")
	r.expect("0")
	r.setFull(true)
	for i := 1; i <= 3; i++ {
		r.write("app.log", fmt.Sprintln(i))
		r.until("it is seen", func() bool { return i == 1 || r.follower.Status().Paths[0].Lag == int64(2*(i-1)) })
		r.remove("app.log")
	}
	r.setFull(false)
	r.expect("0|1|2|3")
}

func TestWhatIsGoneIsReportedAndCounted(t *testing.T) {
	for want, harm := range map[string]func(r *rig){
		"app.log was deleted, replaced or moved away, and no copy of it was found: anything written after byte 4 is lost": func(r *rig) {
			r.kill()
			r.rename("app.log", "keeps the inode")
			r.write("app.log", "")
			r.remove("keeps the inode")
		},
		"app.log was truncated, and no copy of it was found: at least 5 bytes after byte 4 are lost": func(r *rig) {
			r.write("app.log", "lost\n")
			_, _ = r.follower.scan()
			r.truncate("app.log")
		},
		"app.log was truncated, and its copy lacks the last 5 bytes": func(r *rig) {
			r.copy("app.log", "app.log.1")
			r.write("app.log", "lost\n")
			_, _ = r.follower.scan()
			r.truncate("app.log")
		},
		"rotated file number 2 is gone": func(r *rig) {
			r.kill()
			for range 3 {
				rotateByRenaming(r, "app.log")
			}
			r.remove("app.log.2")
		},
		"rotated more often than its old files are kept: any before app.log.1 are lost": func(r *rig) {
			rotateByRenaming(r, "app.log")
			rotateByRenaming(r, "app.log")
			r.remove("app.log.2")
		},
	} {
		t.Run("", func(t *testing.T) {
			r := newRig(t, "app.log")
			r.write("app.log", "one\n")
			r.expect("one")
			harm(r)
			r.write("app.log", "next\n")
			r.expect("one|next")
			r.until("it says "+want, func() bool { return strings.Contains(r.said(), want) })
			assert.EqualValues(t, 1, r.follower.Status().LostFiles)
		})
	}
}

func TestACopyIsNotReadWhileTheOriginalGoesOn(t *testing.T) {
	for _, pattern := range []string{"app.log", "app.log*"} {
		t.Run(pattern, func(t *testing.T) {
			runningAndStopped(t, []string{pattern}, func(r *rig, pause func()) {
				r.write("app.log", "first line\n")
				r.expect("first line")
				r.copy("app.log", "app.log.1")
				r.write("app.log", "between the copy and the truncation\n")
				r.expect("first line|between the copy and the truncation")
				pause()
				r.truncate("app.log")
				r.write("app.log", "after\n")
				r.expect("first line|between the copy and the truncation|after")
				assert.NotContains(r.t, r.said(), "lost")
			})
		})
	}
}

func TestFilesRotatedBeforeTheFirstRunStayUnread(t *testing.T) {
	runningAndStopped(t, appLog, func(r *rig, pause func()) {
		r.write("app.log", "")
		r.write("app.log.2", "older\n")
		r.compress("app.log.2")
		r.write("app.log.1", "old\n")
		r.write("app-2.log", "another program's\n")
		r.expect("")
		pause()
		r.write("app.log", "one\n")
		rotations["delaycompress"](r, "app.log")
		require.NoError(r.t, os.Chtimes(r.path("app.log.2.gz"), time.Now(), time.Now())) // not all tools keep the time
		r.write("app-2.log", "more\n")
		r.write("app.log", "two\n")
		r.expect("one|two")
	})
}

func TestNamesThatRotationGives(t *testing.T) {
	isOf := func(name string, want role) bool {
		return slices.ContainsFunc(slices.Collect(originals(name)), func(o original) bool { return o.name == "web-1.log" && o.role == want })
	}
	for _, name := range []string{
		"web-1.log.1", "web-1.log.12.gz", "web-1.log-20270131", "web-1.log.2027-01-31_14.zst", "web-1.log.old", "web-1.log.gz",
		"web-1.3.log", "web-1-2027-01-31T14-05-00.000.log.gz", "web-1.2027-01-31.0.log", "web-1.log.20270131-140500",
	} {
		assert.True(t, isOf(name, rotated), name)
	}
	assert.True(t, isOf("web-1-2.log", numbered))
	for _, name := range []string{"web-1.log", "web-12.log", "web-1.log.lock", "web-1.log1", "web-1-error.log", "web-1-2.log", "1", ".1", ""} {
		assert.False(t, isOf(name, rotated), name)
	}
}

func TestRotationBesideTheTargetOfALink(t *testing.T) {
	runningAndStopped(t, appLog, func(r *rig, pause func()) {
		require.NoError(r.t, os.Mkdir(r.path("pod"), 0o700))
		require.NoError(r.t, os.Symlink("pod/0.log", r.path("app.log")))
		r.write("pod/0.log", "a\n")
		r.expect("a")
		pause()
		for _, line := range []string{"b\n", "c\n"} {
			r.write("pod/0.log", line)
			rotations["compress"](r, "pod/0.log")
		}
		r.expect("a|b|c")
	})
}

func TestATruncatedFileKeepsItsEncodingAndLosesItsZeros(t *testing.T) {
	runningAndStopped(t, appLog, func(r *rig, pause func()) {
		writer := r.open("app.log", 0)
		defer writer.Close()
		r.writeTo(writer, "\xfe\xff\x00a\x00\n")
		r.expect("a")
		for _, want := range []string{"a|b", "a|b|b"} {
			pause()
			r.truncate("app.log")
			r.until("it is seen", func() bool { return r.follower.families[r.path("app.log")].newest().fingerprint.length() == 0 })
			pause()
			_, err := writer.Seek(1<<25, 1)
			require.NoError(r.t, err)
			r.writeTo(writer, "\x00b\x00\n")
			r.expect(want)
		}
		pause()
		r.remove("app.log")
		r.write("app.log", "c\n")
		r.expect("a|b|b|c")
	})
}

func TestABadPathOrLineStopsNothing(t *testing.T) {
	r := newRig(t, "good", "missing/later", "loop", "bad.gz")
	r.prepare = func(j *ingest.Job) { j.Format = ingest.JSON }
	require.NoError(t, os.Symlink("loop", r.path("loop")))
	r.write("bad.gz", "this is not what its name says")
	r.write("good", "{\n"+`{"text":"a"}`+"\n")
	r.expect("a")
	for _, note := range []string{"missing/later: no such file", "loop: too many levels", "bad.gz: gzip: invalid header", "good: skipped the line at byte 0: bad JSON"} {
		assert.Equal(t, 1, strings.Count(r.said(), note), "%s in %s", note, r.said())
	}
	assert.EqualValues(t, 1, r.follower.Status().BadLines)
	require.NoError(t, os.Mkdir(r.path("missing"), 0o700))
	r.write("missing/later", `{"text":"b"}`+"\n")
	r.expect("a|b")
	r.remove("loop")
	r.write("loop", `{"text":"c"}`+"\n")
	r.expect("a|b|c")
	assert.Contains(t, r.said(), "loop can be read now")
}

func TestWhereToBegin(t *testing.T) {
	r := newRig(t, "*.log")
	r.from = SavedOrEnd
	r.write("a.log", "old\nha")
	r.expect("")
	r.kill()
	r.write("a.log", "lf\n")
	r.expect("half")
	r.kill()
	r.write("b.log", "new file\n")
	r.expect("half|new file")
	r.kill()
	r.from = End
	r.write("a.log", "skipped\n")
	r.expect("half|new file")
	r.write("a.log", "seen\n")
	r.expect("half|new file|seen")
	r.kill()
	r.from = Beginning
	r.remove("b.log")
	r.expect("half|new file|seen|old|half|skipped|seen")
	assert.Len(t, r.checkpoints(), 3, "one for the pattern, and two for the file")
}

func TestCheckpointsDoNotPileUp(t *testing.T) {
	runningAndStopped(t, []string{"app.log", "jobs/*/out"}, func(r *rig, pause func()) {
		for i := range 30 {
			require.NoError(r.t, os.MkdirAll(r.path(fmt.Sprint("jobs/", i)), 0o700))
			r.write(fmt.Sprint("jobs/", i, "/out"), "job\n")
			r.write("app.log", fmt.Sprintln("line", i))
			r.until("both are read", func() bool { return len(r.stored()) == 2*i+2 })
			pause()
			rotations["compress"](r, "app.log")
			require.NoError(r.t, os.RemoveAll(r.path(fmt.Sprint("jobs/", i))))
		}
		time.Sleep(20 * time.Millisecond) // lets the file system's clock move on
		r.write("app.log", "last\n")
		r.until("few are left", func() bool { return len(r.stored()) > 60 && len(r.checkpoints()) <= len(r.patterns)+2*(2+keepRotated) })
		pause()
		rotations["compress"](r, "app.log")
		r.write("app.log", "end\n")
		r.until("it is read", func() bool { return slices.Contains(r.stored(), "end") })
		assert.Len(r.t, r.stored(), 62)
	})
}

func TestMoreFilesThanDescriptors(t *testing.T) {
	r := newRig(t, "*.log")
	r.start()
	r.follower.maxOpenFiles = 3
	for round := 1; round <= 3; round++ {
		for i := range 20 {
			r.write(fmt.Sprint("f", i, ".log"), fmt.Sprintln(round, i))
			if round == 2 {
				rotateByRenaming(r, fmt.Sprint("f", i, ".log"))
			}
		}
		r.until("all is read", func() bool { return len(r.stored()) >= 20*round })
		assert.LessOrEqual(t, r.follower.openFiles, 3)
	}
	assert.Len(t, slices.Compact(slices.Sorted(slices.Values(r.stored()))), 60)
	assert.Len(t, r.stored(), 60)
}

func TestAPowerCutTakesTheEndOfTheLogButNotOfTheQueue(t *testing.T) {
	for name, c := range map[string]struct {
		left, after string
		rebooted    bool
		want        string
	}{
		"new lines follow":           {"first\n more\nsecond\n", "new\n", true, "|new"},
		"zeros follow":               {"first\n more\n", "\x00\x00\x00new\n", true, "|new"},
		"the cut is inside a line":   {"first\n more\nsec", "new\n", true, "|secnew"},
		"nothing is left":            {"", "new\n", true, "|new"},
		"truncated without a reboot": {"first\n", "new\n", false, "|first|new"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, "app.log", "other.log")
			r.prepare = joinIndented(time.Millisecond)
			r.write("app.log", "first\n more\n")
			r.expect("first\n more")
			r.write("other.log", "other\n")
			r.expect("first\n more|other")
			r.write("app.log", "second\nthird\n")
			const before = "first\n more|other|second|third"
			r.expect(before)
			r.kill()
			time.Sleep(20 * time.Millisecond) // lets the file system's clock move on
			require.NoError(t, os.Truncate(r.path("app.log"), int64(len(c.left))))
			r.write("app.log", c.after)
			if r.start(); c.rebooted {
				r.follower.bootTime = time.Now().UnixNano()
			}
			r.expect(before + c.want)
			r.kill()
			r.write("app.log", "last\n")
			r.expect(before + c.want + "|last")
		})
	}
}

func TestTheFirstAnchorStaysAMinuteBehind(t *testing.T) {
	f, l, start := &Follower{job: &ingest.Job{}}, &logFile{family: &family{}}, time.Now()
	for _, c := range []struct{ second, wantOffset int64 }{{0, 0}, {50, 0}, {70, 0}, {120, 0}, {140, 70}, {300, 300}} {
		f.startAt(l, ingest.Place{Offset: c.second}) // the log grows by a byte a second
		now := start.Add(time.Duration(c.second) * time.Second)
		l.moveAnchors(now)
		l.modified = now.UnixNano()
		assert.Equal(t, c.wantOffset, l.anchors[0].offset, "second %d", c.second)
	}
}

// A power cut takes back the last batches, and their checkpoints with them.
func TestRandomRotationsKillsAndPowerCuts(t *testing.T) {
	for mode, rotate := range rotations {
		for seed := range uint64(12) {
			t.Run(fmt.Sprint(mode, " ", seed), func(t *testing.T) {
				random := rand.New(rand.NewPCG(seed, 1))
				r := newRig(t, []string{"app.log", "app.log*"}[seed%2])
				r.write("app.log", "")
				r.expect("")
				durable, rotated, unwritten := len(r.batches), 0, ""
				var want []string
				for range 120 {
					switch n := random.IntN(20); {
					case n < 8:
						want = append(want, fmt.Sprint("line number ", len(want)))
						unwritten += want[len(want)-1] + "\n"
						cut := len(unwritten) - random.IntN(2)*random.IntN(len(unwritten))
						r.write("app.log", unwritten[:cut])
						unwritten = unwritten[cut:]
					case n < 11 && rotated < 30:
						r.write("app.log", unwritten)
						rotate(r, "app.log")
						unwritten, rotated = "", rotated+1
					case n < 13:
						r.kill()
						durable = max(durable, len(r.batches)-random.IntN(6))
						r.batches = r.batches[:durable]
					default:
						r.step()
					}
				}
				r.write("app.log", unwritten)
				r.expect(strings.Join(want, "|"))
				assert.NotContains(t, r.said(), "lost")
			})
		}
	}
}
