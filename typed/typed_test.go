package typed_test

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/internal/testq"
	"github.com/chronq/chronq/queue"
	"github.com/chronq/chronq/roll"
	"github.com/chronq/chronq/stage"
	"github.com/chronq/chronq/tailer"
	"github.com/chronq/chronq/typed"
)

type order struct {
	ID         uint64
	Price, Qty int64
	Symbol     [8]byte
}

// padded has padding in memory, in front of and behind its fields.
type padded struct {
	Open bool
	ID   uint64
	Legs [2]struct {
		Side  int8
		Price float32
	}
	Flags uint16
}

type note struct{ Text string }

// jsonCodec is a codec as a user would write one.
type jsonCodec struct{}

func (jsonCodec) Layout() typed.Layout { return typed.Layout{Encoding: "json"} }
func (jsonCodec) MaxSize(v note) int   { return 20 + 6*len(v.Text) }
func (jsonCodec) Encode(dst []byte, v note) (int, error) {
	if v.Text == "fail" {
		return 0, errors.ErrUnsupported
	}
	b, err := json.Marshal(v)
	return copy(dst, b), err
}
func (jsonCodec) Decode(src []byte) (v note, err error) { return v, json.Unmarshal(src, &v) }

var (
	orderType  = typed.Fixed[order](1, "Order")
	paddedType = typed.Fixed[padded](65535, "Padded")
	noteType   = typed.New[note](0, "Note", jsonCodec{})
)

func write[T any](t *testing.T, a *appender.Appender, of *typed.Type[T], values ...T) {
	w, err := typed.NewWriter(a, of)
	require.NoError(t, err)
	for _, v := range values {
		_, err := w.Append(v)
		require.NoError(t, err)
	}
}

func collect[T any](of *typed.Type[T], into *[]any) typed.Handler {
	return typed.On(of, func(_ tailer.Message, v T) error { *into = append(*into, v); return nil })
}

// read passes the messages of a queue to a new Reader, and returns the first error.
func read(t *testing.T, dir string, handlers ...typed.Handler) error {
	r, err := typed.NewReader(dir, handlers...)
	if err != nil {
		return err
	}
	for msg, err := range testq.Tailer(t, dir).All() {
		require.NoError(t, err)
		if err := r.Handle(msg); err != nil {
			return err
		}
	}
	return nil
}

func TestOneQueueCarriesSeveralTypes(t *testing.T) {
	dir := testq.Dir(t)
	a := testq.Appender(t, dir)
	p := padded{Open: true, ID: 1 << 60, Flags: 7}
	p.Legs[1].Side, p.Legs[1].Price = -1, 2.5
	write(t, a, orderType, order{ID: 1, Symbol: [8]byte{'A'}})
	write(t, a, paddedType, p)
	write(t, a, noteType, note{"hi"})

	var got []any
	require.NoError(t, read(t, dir, collect(orderType, &got), collect(paddedType, &got), collect(noteType, &got)))
	require.Equal(t, []any{order{ID: 1, Symbol: [8]byte{'A'}}, p, note{"hi"}}, got)

	want, err := binary.Append([]byte("\xf7T\xff\xff"), binary.LittleEndian, p)
	require.NoError(t, err)
	require.Equal(t, string(want), testq.ReadAll(t, dir)[1], "a fixed struct is stored as encoding/binary stores it")
	want[typed.HeaderSize] = 2
	back, err := paddedType.Unmarshal(want)
	require.NoError(t, err)
	require.True(t, back == p, "any byte but zero is true")
}

func TestUnknownAndMalformedMessages(t *testing.T) {
	for msg, want := range map[string]error{
		"": typed.ErrUnknownType, "text": typed.ErrUnknownType, "\xf7T\x01": typed.ErrUnknownType, "\xf7T\x02\x00": typed.ErrUnknownType,
		"\xf7T\x01\x00short": typed.ErrMalformed, "\xf7T\x00\x00{": typed.ErrMalformed,
	} {
		dir := testq.Dir(t)
		_, err := testq.Appender(t, dir).Append([]byte(msg))
		require.NoError(t, err)
		var got []any
		require.ErrorIs(t, read(t, dir, collect(orderType, &got), collect(noteType, &got)), want, "%q", msg)
		if errors.Is(want, typed.ErrUnknownType) {
			want = nil
		}
		require.ErrorIs(t, read(t, dir, collect(orderType, &got), collect(noteType, &got), typed.SkipUnknown()), want, "%q", msg)
		require.Empty(t, got)
	}
	_, err := typed.NewReader("", collect(orderType, nil), collect(typed.Fixed[padded](1, "P"), nil))
	require.ErrorContains(t, err, "tag 1 has two handlers")
}

func TestAFailedEncodingPublishesNothing(t *testing.T) {
	a := testq.Appender(t, testq.Dir(t))
	w, err := typed.NewWriter(a, noteType)
	require.NoError(t, err)
	_, err = w.Append(note{"fail"})
	require.ErrorIs(t, err, errors.ErrUnsupported)
	require.Zero(t, a.NextIndex())
}

func refuse[T any](t *testing.T, a *appender.Appender, dir string, of *typed.Type[T], why string) {
	t.Helper()
	_, writerErr := typed.NewWriter(a, of)
	_, readerErr := typed.NewReader(dir, collect(of, nil))
	for _, err := range []error{writerErr, readerErr} {
		assert.ErrorIs(t, err, typed.ErrIncompatible)
		assert.ErrorContains(t, err, why)
	}
}

func TestATagKeepsItsMeaningThroughRestartsAndRetention(t *testing.T) {
	testq.SkipSyncs(t)
	dir := testq.Dir(t)
	a := testq.Appender(t, dir, appender.WithSegmentSize(4096))
	write(t, a, orderType, make([]order, 500)...)
	require.NoError(t, a.Close())
	trimmed, err := queue.Trim(dir, roll.Retention{MaxBytes: 1})
	require.NoError(t, err)
	require.NotZero(t, trimmed.Next)

	a = testq.Appender(t, dir)
	refuse(t, a, dir, typed.Fixed[order](1, "Cancel"), "tag 1, Cancel: the queue calls it Order")
	refuse(t, a, dir, typed.New[note](1, "Order", jsonCodec{}), `its encoding is "fixed" in the queue, and "json" here`)
	refuse(t, a, dir, typed.Fixed[struct {
		ID         uint64
		Qty, Price int64
		Symbol     [8]byte
	}](1, "Order"), "the queue has field Price where Qty is here")
	refuse(t, a, dir, typed.Fixed[struct {
		ID     uint64
		Price  float64
		Qty    int64
		Symbol [4]byte
		Venue  uint32
	}](1, "Order"), "field Price is int64 in the queue, and float64 here; field Symbol is [8]uint8 in the queue, and [4]uint8 here; field Venue is not in the queue")
	refuse(t, a, dir, typed.Fixed[struct{ ID uint64 }](1, "Order"), "field Price is only in the queue")

	type renamed struct {
		ID       uint64
		Price    int64
		Quantity int64 `typed:"Qty"`
		Symbol   [8]byte
	}
	write(t, a, typed.Fixed[renamed](1, "Order"))
	types, err := typed.Descriptions(dir)
	require.NoError(t, err)
	require.Equal(t, []typed.Description{orderType.Description()}, types)
	require.Len(t, a.Checkpoints(), 1)
}

func TestAReaderThatCameFirstChecksAtTheFirstMessage(t *testing.T) {
	dir := testq.Dir(t)
	r, err := typed.NewReader(dir, collect(typed.Fixed[order](1, "Cancel"), nil))
	require.NoError(t, err)
	write(t, testq.Appender(t, dir), orderType, order{})
	msg, _, err := testq.Tailer(t, dir).TryNext()
	require.NoError(t, err)
	for range 2 {
		require.ErrorIs(t, r.Handle(msg), typed.ErrIncompatible)
	}
}

func TestOfTwoRivalTypesOneGetsTheTag(t *testing.T) {
	a := testq.Appender(t, testq.Dir(t))
	for tag := range uint16(200) {
		var errs [2]error
		var rivals sync.WaitGroup
		for i, name := range []string{"A", "B"} {
			rivals.Go(func() { _, errs[i] = typed.NewWriter(a, typed.Fixed[order](tag, name)) })
		}
		rivals.Wait()
		require.NotEqual(t, errs[0] == nil, errs[1] == nil)
	}
}

func TestFixedNamesAFieldThatHasNoFixedSize(t *testing.T) {
	type inner struct{ Count int }
	type outer struct{ Parts [2]inner }
	defer func() { require.Contains(t, recover(), "typed_test.outer.Parts.Count is a int") }()
	typed.Fixed[outer](1, "Outer")
}

func TestAFixedStructCostsNoAllocation(t *testing.T) {
	dir := testq.Dir(t)
	a := testq.Appender(t, dir)
	w, err := typed.NewWriter(a, paddedType)
	require.NoError(t, err)
	plain, err := typed.NewWriter(a, orderType)
	require.NoError(t, err)
	var sum uint64
	r, err := typed.NewReader(dir, typed.On(paddedType, func(_ tailer.Message, p padded) error { sum += p.ID; return nil }),
		typed.On(orderType, func(_ tailer.Message, o order) error { sum += o.ID; return nil }))
	require.NoError(t, err)
	in := testq.Tailer(t, dir)
	require.Zero(t, testing.AllocsPerRun(1000, func() {
		_, _ = w.Append(padded{ID: 1})
		msg, _, _ := in.TryNext()
		_ = r.Handle(msg)
		_, _ = plain.Append(order{ID: 1})
		msg, _, _ = in.TryNext()
		_ = r.Handle(msg)
	}))
	require.EqualValues(t, 2002, sum)
}

func TestAStageDescribesItsOutput(t *testing.T) {
	in, out := testq.Dir(t), testq.Dir(t)
	write(t, testq.Appender(t, in), orderType, order{ID: 1}, order{ID: 2})
	var s typed.Stage
	outputs := typed.NewStageWriter(&s, paddedType)
	r, err := typed.NewReader(in, typed.On(orderType, func(_ tailer.Message, o order) error { return outputs.Emit(padded{ID: o.ID}) }))
	require.NoError(t, err)
	require.NoError(t, s.Run(t.Context(), in, out, "s", r, stage.StopAtEnd()))
	require.Error(t, outputs.Emit(padded{}), "no input is being handled")

	var got []any
	require.NoError(t, read(t, out, collect(paddedType, &got)))
	require.Equal(t, []any{padded{ID: 1}, padded{ID: 2}}, got)

	var changed typed.Stage
	typed.NewStageWriter(&changed, typed.Fixed[order](65535, "Padded"))
	require.ErrorIs(t, changed.Run(t.Context(), in, out, "s", r, stage.StopAtEnd()), typed.ErrIncompatible)
}
