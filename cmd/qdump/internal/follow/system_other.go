//go:build !linux

package follow

import (
	"errors"
	"os"
)

// Other systems get by with scans, fingerprints and timeouts alone.

func birthTime(*os.File) int64   { return 0 }
func writersOf(*os.File) writers { return unknownWriters }

type notifier struct{}

func newNotifier() (*notifier, error)             { return nil, errors.ErrUnsupported }
func (*notifier) watchFile(*os.File) (int, error) { return 0, errors.ErrUnsupported }
func (*notifier) watchDir(string) (int, error)    { return 0, errors.ErrUnsupported }
func (*notifier) read([]byte) ([]event, error)    { return nil, errors.ErrUnsupported }
func (*notifier) unwatch(int)                     {}
func (*notifier) close()                          {}
