package queue

import (
	"context"
	"errors"

	"github.com/chronq/chronq/internal/core"
	"github.com/chronq/chronq/internal/store"
)

// Report says what Verify or Repair found.
type Report struct {
	Segments int    // that could be read
	Messages uint64 // that are intact
	Bytes    int64  // in intact frames
	// Damage has each damaged place, with the indexes that are lost there, if any.
	Damage []*DamageError
	// Gaps has the indexes that a repair gave up: for Repair, this one too.
	Gaps []*GapError
}

// Verify checks every frame, index entry and saved position of the queue in dir, or one segment file.
// Damage goes in the report; an error means that it could not finish. It changes nothing, and works beside a live appender.
// It calls progress, unless that is nil, with the bytes done and their total.
func Verify(ctx context.Context, dir string, progress func(done, total int64)) (Report, error) {
	d, err := store.Open(dir)
	if err != nil {
		return Report{}, err
	}
	var r Report
	if _, err := r.tailers(d); err != nil {
		return r, err
	}
	err = r.run(ctx, d, &store.Scan{Progress: progress})
	return r, err
}

// run scans the queue and fills in the report.
func (r *Report) run(ctx context.Context, d *store.Dir, scan *store.Scan) error {
	scan.OnDamage = func(e *core.DamageError) error {
		r.Damage = append(r.Damage, (*DamageError)(e))
		return nil
	}
	err := scan.Run(ctx, d)
	r.Segments, r.Messages, r.Bytes = scan.Segments, scan.Messages, scan.Bytes
	for _, gap := range scan.Gaps {
		r.Gaps = append(r.Gaps, (*GapError)(gap))
	}
	return err
}

// tailers returns the named tailers, and reports those whose positions are damaged.
func (r *Report) tailers(d *store.Dir) ([]store.Named, error) {
	all, err := d.Tailers(false)
	for _, t := range all {
		if damage, ok := errors.AsType[*DamageError](t.Err); ok {
			r.Damage = append(r.Damage, damage)
		} else if t.Err != nil {
			return nil, t.Err
		}
	}
	return all, err
}
