package queue

import "github.com/chronq/chronq/internal/store"

// The limits of checkpoints. Past one, an append returns ErrTooLarge and publishes nothing.
const (
	MaxCheckpoints     = 1 << 16   // names in one queue
	MaxCheckpointName  = 1 << 10   // bytes in a name
	MaxCheckpointValue = 64 << 10  // bytes in a value
	MaxCheckpointBytes = 512 << 20 // bytes in all names and values of one queue
)

// Checkpoint is a small named value that an appender publishes together with messages, all or nothing. It says how far
// the writer had got in its own source, such as another queue or a log file, so that it can go on from there after any crash.
//
// The newest value of each name outlives rolls, retention, compression and repair. Tailers do not see checkpoints.
// Every segment starts with a copy of them all, so keep them small.
type Checkpoint struct {
	Name  string
	Value []byte
}

// Checkpoints returns the checkpoints of the queue in dir, sorted by name. It works beside a live appender and needs only read permission.
func Checkpoints(dir string) ([]Checkpoint, error) {
	d, err := store.Open(dir)
	if err != nil {
		return nil, err
	}
	checkpoints, err := d.Checkpoints()
	if err != nil {
		return nil, err
	}
	var all []Checkpoint
	for name, value := range checkpoints.All() {
		all = append(all, Checkpoint{name, value})
	}
	return all, nil
}
