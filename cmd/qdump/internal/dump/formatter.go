package dump

import (
	"bytes"
	"slices"

	"github.com/chronq/chronq/cmd/qdump/internal/fields"
	"github.com/chronq/chronq/cmd/qdump/internal/match"
	"github.com/chronq/chronq/internal/packed"
	"github.com/chronq/chronq/typed"
)

// formatter filters and formats messages into chunks. Each goroutine needs its own.
type formatter struct {
	filter   *match.Filter
	scanner  *match.Scanner // nil if every message has to be looked at
	types    []string
	catalogs []*fields.Catalog // one for each queue
	wire     wireDecoder
	printer  printer
	marking  bool
	step     uint64 // from one index to the next: 1, or with Reverse -1, by overflow

	selects     bool   // some messages may be left out
	readsTypes  bool   // it matters whether a message is typed
	text, shown []byte // the last typed message by field: as text, and as the format shows it if that differs
}

func (j *Job) newFormatter() formatter {
	f := formatter{
		filter: j.Filter, types: j.Types, catalogs: j.catalogs, wire: wireDecoder{on: j.Wire}, printer: printer{format: j.Format}, step: 1,
		selects: j.Filter != nil || len(j.Types) > 0,
	}
	f.readsTypes = f.selects || j.Format.showsFields()
	if !j.Wire {
		f.scanner = j.Filter.NewScanner()
	}
	return f
}

// keep reports whether a message of the given queue is selected.
func (f *formatter) keep(source int, msg []byte) bool {
	if !f.selects {
		return true
	}
	if d := f.catalogs[source].TypeOf(msg); d != nil {
		return f.keepTyped(source, d, msg)
	}
	return f.keepPlain(f.wire.decode(msg))
}

func (f *formatter) keepPlain(msg []byte) bool {
	return len(f.types) == 0 && (f.filter == nil || f.filter.Keep(msg))
}

// keepTyped matches patterns against the message's fields as text, in every format, and also against what the format prints.
// If it keeps the message and the format shows fields, it leaves them in f.shown.
func (f *formatter) keepTyped(source int, d *typed.Description, msg []byte) bool {
	if len(f.types) > 0 && !slices.ContainsFunc(f.types, func(name string) bool { return fields.IsNamed(d, name) }) {
		return false
	}
	format, catalog := f.printer.format, f.catalogs[source]
	if format.showsFields() {
		f.shown = catalog.Append(f.shown[:0], d, msg, format == JSON)
	}
	switch {
	case f.filter == nil:
		return true
	case format.showsFields() && format != JSON:
		return f.filter.Keep(f.shown)
	}
	f.text = catalog.Append(f.text[:0], d, msg, false)
	switch format {
	case Nothing:
		return f.filter.Keep(f.text)
	case JSON:
		return f.filter.KeepAny(f.text, f.shown)
	}
	return f.filter.KeepAny(f.text, msg)
}

func (f *formatter) add(c *chunk, h *heading, msg []byte) {
	var d *typed.Description
	if f.readsTypes && len(msg) > 0 && msg[0] == typed.Marker[0] {
		d = f.catalogs[h.source].TypeOf(msg)
	}
	switch {
	case d != nil:
		if !f.keepTyped(h.source, d, msg) {
			return
		}
		c.out = f.printer.appendTyped(c.out, h, msg, d.Name, f.shown)
	case f.wire.on:
		if msg = f.wire.decode(msg); !f.keepPlain(msg) {
			return
		}
		c.out = f.wire.print(&f.printer, c.out, h, msg)
	case f.selects && !f.keepPlain(msg):
		return
	default:
		c.out = f.printer.append(c.out, h, msg)
	}
	c.ambiguous = f.printer.ambiguous
	c.kept++
	if f.marking {
		c.marks = append(c.marks, mark{int64(len(c.out)), h.Position})
	}
}

func (f *formatter) addBatch(c *chunk, b *batch) {
	if !f.selects && !f.marking && !f.wire.on {
		if out, ok := f.printer.appendBatch(c.out, b); ok {
			c.out, c.kept, c.ambiguous = out, c.kept+b.count, f.printer.ambiguous
			return
		}
	}
	// The scanner searches the stored bytes, which for a typed message are not what patterns are matched against.
	scanning := f.scanner != nil && !bytes.Contains(b.packed, []byte(typed.Marker))
	if scanning {
		f.scanner.Reset(b.packed)
	}
	pos, at := b.first, 0
	for candidate := -1; at < len(b.packed); pos.Index += f.step {
		if scanning && candidate < at {
			if candidate = f.scanner.Next(at); candidate == len(b.packed) {
				return
			}
		}
		msg, _, ok := packed.Cut(b.packed[at:])
		if !ok {
			break
		}
		if at += packed.PrefixSize + len(msg); at > candidate {
			f.add(c, &pos, msg)
		}
	}
	c.malformed = c.malformed || at != len(b.packed) || pos.Index != b.first.Index+uint64(b.count)*f.step
}

// work formats each chunk of todo, and passes it on.
func (f formatter) work(todo <-chan *chunk, finished chan<- *chunk) {
	if f.scanner != nil {
		f.scanner = f.filter.NewScanner()
	}
	for c := range todo {
		for i := range c.batches {
			f.addBatch(c, &c.batches[i])
		}
		finished <- c
	}
}
