package store

import (
	"errors"
	"io/fs"
	"iter"
	"maps"
	"slices"

	"github.com/chronq/chronq/internal/layout"
	"github.com/chronq/chronq/internal/segment"
	"github.com/chronq/chronq/internal/sys"
)

// restateChunk is about the most that one frame of Restate holds.
const restateChunk = 256 << 10

// Checkpoints holds the newest value of each name. The zero value is empty.
//
// On disk, a change to a checkpoint lies in the frame of the messages that it belongs to. So that no older frame
// is needed, all values are written again, or restated, at the start of each segment and every few megabytes.
// A segment's mark says where that was last done.
type Checkpoints struct {
	values map[string]*[]byte // pointers, so that changing a value does not allocate its name again
	size   int                // of all names and values, encoded as changes
	buffer []byte             // for Restate
}

// Len returns the number of names.
func (c *Checkpoints) Len() int { return len(c.values) }

// Size returns at least as many bytes as Restate writes.
func (c *Checkpoints) Size() int {
	if c.size == 0 {
		return 0
	}
	frames := c.size/restateChunk + 2
	return c.size + frames*layout.FrameSize(layout.CheckpointBodySize(0, 3))
}

// Get returns the value of a name. It is valid until the next change.
func (c *Checkpoints) Get(name string) ([]byte, bool) {
	if value := c.values[name]; value != nil {
		return *value, true
	}
	return nil, false
}

// All yields the names in order, each with a copy of its value.
func (c *Checkpoints) All() iter.Seq2[string, []byte] {
	return func(yield func(string, []byte) bool) {
		for _, name := range slices.Sorted(maps.Keys(c.values)) {
			if !yield(name, append([]byte{}, *c.values[name]...)) {
				return
			}
		}
	}
}

// Apply makes the encoded changes, and reports false if they are not well formed.
func (c *Checkpoints) Apply(changes []byte) bool {
	return layout.EachChange(changes, func(name, value []byte, remove bool) {
		old := c.values[string(name)]
		if old != nil {
			c.size -= layout.ChangeSize(len(name), len(*old))
		}
		if remove {
			delete(c.values, string(name))
			return
		}
		if old == nil {
			if c.values == nil {
				c.values = map[string]*[]byte{}
			}
			old = new([]byte)
			c.values[string(name)] = old
		}
		*old = append((*old)[:0], value...)
		c.size += layout.ChangeSize(len(name), len(value))
	})
}

// applyFrame makes the changes of the frame f of s, if it has any.
func (c *Checkpoints) applyFrame(s *segment.Segment, f *layout.Frame) error {
	sound := true
	if f.Changes != nil && (sys.Guard(func() { sound = c.Apply(f.Changes) }) != nil || !sound) {
		return s.Damage(f.Place, layout.ErrBody.Error())
	}
	return nil
}

// Restate writes every checkpoint to w at the place of m. It moves m behind them, and has it say where they begin.
func (c *Checkpoints) Restate(w *segment.Writer, m *layout.Mark) error {
	var replay layout.Place
	if c.Len() > 0 {
		replay = layout.Place{Offset: m.Offset, Index: m.Index}
	}
	err := c.restateExcept(nil, w, &m.Place)
	if err == nil {
		m.Replay = replay
	}
	return err
}

// restateExcept writes the checkpoints that known, which may be nil, does not have.
func (c *Checkpoints) restateExcept(known *Checkpoints, w *segment.Writer, at *layout.Place) error {
	changes := c.buffer[:0]
	defer func() { c.buffer = changes }()
	write := func() error {
		f := layout.CheckpointFrame(changes)
		changes = changes[:0]
		return w.Append(at, &f)
	}
	for name, value := range c.values {
		if known != nil && known.values[name] != nil {
			continue
		}
		if changes = layout.AppendChange(changes, name, *value, false); len(changes) >= restateChunk {
			if err := write(); err != nil {
				return err
			}
		}
	}
	if len(changes) == 0 {
		return nil
	}
	return write()
}

// Checkpoints returns the checkpoints at the end of the queue. It changes nothing, and works beside a live appender.
func (d *Dir) Checkpoints() (*Checkpoints, error) {
	for try := 0; ; try++ {
		names, err := d.Segments()
		if err != nil {
			return nil, err
		}
		e, _, err := d.survey(names)
		if !errors.Is(err, fs.ErrNotExist) || try == 100 { // a trim may delete what was just listed
			return e.Checkpoints, err
		}
		d.forget()
	}
}
