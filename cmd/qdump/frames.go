package main

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"path/filepath"
	"time"

	"github.com/chronq/chronq/internal/screen"
	"github.com/chronq/chronq/queue"
)

type frameJSON struct {
	File     string    `json:"file"`
	Offset   int64     `json:"offset"`
	Kind     string    `json:"kind"`
	Length   int       `json:"length"`
	Checksum string    `json:"checksum"`
	Index    uint64    `json:"index"`
	Count    uint64    `json:"count"`
	Time     time.Time `json:"time"`
}

// printFrames lists the frames that touch the indexes from first up to next. It goes
// on past damage for as long as the queue's frames do, and returns the first it met.
func printFrames(path string, first, next uint64, asJSON bool) error {
	const row = "%10v  %-7v  %9v  %-8v  %10v  %6v  %v\n"
	out := bufio.NewWriter(stdout)
	encoder := json.NewEncoder(out)
	var file string
	var failure error
	for f, err := range queue.Frames(path) {
		if err != nil {
			if failure != nil {
				notef("%v", failure)
			}
			failure = err
			continue
		}
		if f.Index >= next {
			break
		}
		if f.Index+max(f.Count, 1) <= first {
			continue
		}
		checksum := fmt.Sprintf("%08x", f.Checksum)
		if asJSON {
			err = encoder.Encode(frameJSON{f.File, f.Offset, f.Kind, f.Length, checksum, f.Index, f.Count, f.Time.UTC()})
		} else {
			if f.File != file {
				file = f.File
				fmt.Fprintf(out, "%s\n"+row, screen.Escape(filepath.Base(file)), "OFFSET", "KIND", "LENGTH", "CRC32C", "INDEX", "COUNT", "TIME")
			}
			_, err = fmt.Fprintf(out, row, f.Offset, f.Kind, f.Length, checksum, f.Index, f.Count, timeText(f.Time))
		}
		if err != nil {
			return err
		}
	}
	return cmp.Or(out.Flush(), failure)
}
