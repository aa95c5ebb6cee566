package fuzz

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"sort"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/internal/layout"
	"github.com/chronq/chronq/internal/testq"
	"github.com/chronq/chronq/queue"
	"github.com/chronq/chronq/roll"
	"github.com/chronq/chronq/tailer"
)

// FuzzDamagedQueue edits the segment files of a queue, and hands them to a tailer, Verify, Repair and an appender.
func FuzzDamagedQueue(f *testing.F) {
	rng := rand.New(rand.NewPCG(*firstSeed, 0))
	for range *damages {
		f.Add(rng.IntN(2) == 0, randomScript(rng))
	}
	killed, closed, _ := newImages(f)
	f.Fuzz(func(t *testing.T, isClosed bool, script []byte) {
		if isClosed {
			damageAndExamine(t, closed, script)
		} else {
			damageAndExamine(t, killed, script)
		}
	})
}

// FuzzDamagedCompressedQueue does the same to a queue that has been compressed.
func FuzzDamagedCompressedQueue(f *testing.F) {
	rng := rand.New(rand.NewPCG(*firstSeed, 1))
	for range *damages {
		f.Add(randomScript(rng))
	}
	_, _, compressed := newImages(f)
	f.Fuzz(func(t *testing.T, script []byte) { damageAndExamine(t, compressed, script) })
}

// randomScript returns a few edits. It favours the headers of files and of frames.
func randomScript(rng *rand.Rand) []byte {
	script := fill(make([]byte, editSize*(1+rng.IntN(3))), rng.Uint64())
	for e := range slices.Chunk(script, editSize) {
		e[2], e[3] = pick(rng, e[2], e[2]|248), pick(rng, e[3], e[3]%24)
	}
	return script
}

func damageAndExamine(t *testing.T, sound queueImage, script []byte) {
	d := damaged{queueImage: sound.clone(), t: t, sound: sound, dir: filepath.Join(testq.Scratch(t), "q")}
	for e := range slices.Chunk(script[:min(len(script)/editSize, 6)*editSize], editSize) {
		d.forged = d.edit(t, e) || d.forged
	}
	d.write(t, d.dir)
	requireFewAllocations(t, d.examine)
}

type damaged struct {
	queueImage
	t      *testing.T
	sound  queueImage
	dir    string
	forged bool // then all that is asked is no panic, hang or large allocation
}

// reading is what a tailer got. After each DamageError it was moved on, where that was possible.
type reading struct {
	got    map[uint64]bool
	next   uint64
	errors int
}

// expect checks that err is nil, or one that damage may cause.
func (d *damaged) expect(err error) {
	if _, damage := errors.AsType[*queue.DamageError](err); !damage && !d.forged && !errors.Is(err, queue.ErrNoQueue) {
		require.NoError(d.t, err)
	}
}

func (d *damaged) check(msg tailer.Message) {
	if !d.forged && (msg.Index >= uint64(len(d.messages)) || !bytes.Equal(msg.Data, d.messages[msg.Index])) {
		require.Failf(d.t, "wrong bytes", "at index %d: %.40q", msg.Index, msg.Data)
	}
}

func (d *damaged) read(dir string, opts ...tailer.Option) reading {
	got := reading{got: map[uint64]bool{}}
	r, err := tailer.Open(dir, opts...)
	if d.expect(err); err != nil {
		got.errors++
		return got
	}
	defer r.Close()
	for range 10_000 {
		got.next = r.NextIndex()
		msg, ok, err := r.TryNext()
		if ok {
			d.check(msg)
			require.Equal(d.t, got.next, msg.Index, "a message was skipped in silence")
			got.got[msg.Index] = true
			continue
		} else if err == nil {
			return got
		}
		got.errors++
		if _, gap := errors.AsType[*queue.GapError](err); gap {
			continue
		}
		d.expect(err)
		if e, ok := errors.AsType[*queue.DamageError](err); !ok || e.Next <= got.next || r.MoveTo(e.Next) != nil {
			return got
		}
	}
	require.Fail(d.t, "the tailer goes round in circles")
	return got
}

// move tries the other ways to read.
func (d *damaged) move() {
	r, err := tailer.Open(d.dir)
	if err != nil {
		return
	}
	defer r.Close()
	for i, move := range []func() error{
		func() error { return r.MoveTo(62) },
		func() error { return r.MoveTo(22) },
		func() error { return r.MoveToTime(time.Date(2026, 3, 2, 0, 0, 0, 0, time.UTC)) },
		func() error { return r.MoveAfter(queue.Position{Epoch: d.headers[0].Epoch, Index: 30}) },
		r.MoveToEnd,
	} {
		if move() != nil {
			continue
		}
		if msg, ok, _ := r.TryNext(); ok {
			d.check(msg)
			require.True(d.t, i > 0 || msg.Index == 62 || d.forged, "a move to 62 gave %d", msg.Index)
		}
	}
	count := 0
	for msg, err := range r.Backward() {
		if count++; err == nil {
			d.check(msg)
		}
		require.Less(d.t, count, 10_000, "reading backward goes round in circles")
	}
}

// checkCheckpoints checks that the queue in dir has no checkpoint that nobody wrote. It returns the index that it holds, or 0.
func (d *damaged) checkCheckpoints(dir string) (end uint64) {
	checkpoints, err := queue.Checkpoints(dir)
	if d.expect(err); d.forged || len(checkpoints) == 0 {
		return 0
	}
	require.Len(d.t, checkpoints, 1)
	end = le.Uint64(checkpoints[0].Value)
	require.Contains(d.t, imageCheckpoints, end)
	return end
}

// marksSurvive reports whether the files still say how much was durable.
func (d *damaged) marksSurvive() bool {
	last := len(d.files) - 1 // the last file that has a mark
	for d.headers[last].First >= d.durable {
		last--
	}
	from, to := layout.MarkOffset(0), layout.MarkOffset(1)+sectorSize
	return len(d.files[last]) >= layout.HeadSize && bytes.Equal(d.files[last][from:to], d.sound.files[last][from:to])
}

// intact returns the durable indexes whose frames and segment headers are as they were.
func (d *damaged) intact() (indexes []uint64) {
	for i, b := range d.files {
		same := func(from, to int) bool { return to <= len(b) && bytes.Equal(b[from:to], d.sound.files[i][from:to]) }
		if d.headers[i].Compressed && !bytes.Equal(b, d.sound.files[i]) {
			continue // damage takes a whole block
		}
		for _, f := range d.frames[i] {
			if f.Count > 0 && f.Index < d.durable && same(0, layout.HeaderSize) && (d.headers[i].Compressed || same(int(f.Offset), frameEnd(f))) {
				indexes = append(indexes, f.Index, f.Index+f.Count-1)
			}
		}
	}
	return indexes
}

func (d *damaged) examine() {
	t, ctx := d.t, context.Background()
	plain, durable := d.read(d.dir), d.read(d.dir, tailer.DurableOnly())
	d.read(d.dir, tailer.Named("billing"))
	d.move()
	_, err := queue.Info(d.dir)
	d.expect(err)
	_, err = queue.PlanTrim(d.dir, roll.Retention{MaxBytes: 1, Force: true})
	d.expect(err)
	report, verifyErr := queue.Verify(ctx, d.dir, nil)
	d.expect(verifyErr)
	d.checkCheckpoints(d.dir)
	strict := !d.forged && d.marksSurvive()
	if strict {
		require.True(t, plain.errors > 0 || plain.next >= d.durable, "reading ended in silence at %d", plain.next)
		require.True(t, durable.errors > 0 || durable.next >= d.durable, "durable-only reading ended in silence at %d", durable.next)
	}
	if !d.forged && verifyErr == nil && plain.errors > 0 {
		require.NotEmpty(t, report.Damage, "Verify missed what a tailer met")
	}

	repaired := d.dir + ".repaired"
	if _, err = queue.Repair(ctx, d.dir, repaired, nil); err == nil {
		saved := d.read(repaired)
		if end := d.checkCheckpoints(repaired); !d.forged {
			for _, published := range imageCheckpoints {
				require.True(t, end >= published || !saved.got[published-1], "repair kept message %d without its checkpoint", published-1)
			}
			require.LessOrEqual(t, end, saved.next, "repair kept a checkpoint from beyond the end")
		}
		if !d.forged {
			require.Equal(t, report.Messages, testq.ExpectSound(t, repaired).Messages)
			for index := range plain.got {
				require.True(t, saved.got[index], "repair dropped %d, which a tailer could read", index)
			}
		}
		for _, index := range d.intact() {
			require.True(t, saved.got[index] || !strict, "repair dropped %d, which is intact", index)
		}
	} else if !d.forged {
		require.Empty(t, plain.got, "repair failed: %v", err)
	}

	a, err := appender.Open(d.dir, smallSegments)
	if d.expect(err); err != nil {
		return
	}
	next := a.NextIndex()
	if value, _ := a.Checkpoint("end"); strict {
		newest := imageCheckpoints[sort.Search(len(imageCheckpoints), func(i int) bool { return imageCheckpoints[i] > next })-1]
		require.Equal(t, imageCheckpoint(newest).Value, value, "the checkpoint of a queue that ends at %d", next)
	}
	require.NoError(t, a.Close())
	d.read(d.dir)
	if strict {
		require.GreaterOrEqual(t, next, d.durable, "an appender would use durable indexes again")
	}
	for f, err := range queue.Frames(d.dir) {
		d.expect(err)
		maps.DeleteFunc(plain.got, func(index uint64, _ bool) bool { return index-f.Index < f.Count })
	}
	require.True(t, len(plain.got) == 0 || d.forged, "recovery dropped what a tailer could read: %v", plain.got)
}
