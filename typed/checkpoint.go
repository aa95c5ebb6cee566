package typed

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/queue"
)

// Each version of a type has a checkpoint of its own, called typed/TAG/VERSION, with versions counted from 1.
// A checkpoint is never changed, so writers in several processes need only one atomic step: to set one that is absent.
const checkpointPrefix = "typed/"

// initCheckpoint sets a checkpoint if it is absent, and returns the value that it then has.
type initCheckpoint func(name string, value []byte) (current []byte, err error)

// store makes d one of the versions of its tag, unless it is incompatible with an earlier one.
func (d Description) store(init initCheckpoint) error {
	mine, err := json.Marshal(d)
	if err != nil {
		return err
	}
	for version := 1; ; version++ {
		name := fmt.Sprintf("%s%d/%06d", checkpointPrefix, d.Tag, version)
		current, err := init(name, mine)
		if err != nil {
			return fmt.Errorf("describing type %s: %w", d.Name, err)
		} else if bytes.Equal(current, mine) {
			return nil
		}
		stored, err := parseDescription(name, current)
		if err == nil {
			err = d.checkAgainst(stored)
		}
		if err != nil {
			return err
		}
	}
}

// initializing makes the look and the append of storeIn one step. An appender has only one process, so a lock in that process is enough.
var initializing sync.Mutex

func (d Description) storeIn(a *appender.Appender) error {
	initializing.Lock()
	defer initializing.Unlock()
	return d.store(func(name string, value []byte) ([]byte, error) {
		if current, ok := a.Checkpoint(name); ok {
			return current, nil
		}
		_, err := a.AppendWithCheckpoint(nil, name, value)
		return value, err
	})
}

func parseDescription(name string, value []byte) (d Description, err error) {
	if err := json.Unmarshal(value, &d); err != nil {
		return d, fmt.Errorf("the checkpoint %q does not describe a type: %w", name, err)
	}
	return d, nil
}

// readVersions returns every version of every type in a queue, in the order of their tags and then from the oldest.
func readVersions(dir string) (versions []Description, err error) {
	checkpoints, err := queue.Checkpoints(dir)
	if err != nil {
		return nil, err
	}
	for _, c := range checkpoints {
		if strings.HasPrefix(c.Name, checkpointPrefix) {
			d, err := parseDescription(c.Name, c.Value)
			if err != nil {
				return nil, err
			}
			versions = append(versions, d)
		}
	}
	slices.SortStableFunc(versions, func(a, b Description) int { return cmp.Compare(a.Tag, b.Tag) })
	return versions, nil
}

// Descriptions returns the types of the queue in dir, in the order of their tags. It works beside a live appender.
// The description of a protobuf type has the fields of all the versions that writers have used.
func Descriptions(dir string) (types []Description, err error) {
	versions, err := readVersions(dir)
	for _, d := range versions {
		if last := len(types) - 1; last >= 0 && types[last].Tag == d.Tag {
			types[last].absorb(d.Layout)
		} else {
			types = append(types, d)
		}
	}
	return types, err
}
