package sys

import (
	"errors"
	"io/fs"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// Op names a kind of call.
type Op string

// The calls that pass through an Interceptor.
const (
	OpOpen      Op = "open"
	OpCreate    Op = "create"
	OpMkdir     Op = "mkdir"
	OpList      Op = "list"
	OpStat      Op = "stat"
	OpRename    Op = "rename"
	OpRemove    Op = "remove"
	OpLock      Op = "lock"
	OpRead      Op = "read"
	OpWrite     Op = "write"
	OpReserve   Op = "reserve"
	OpTruncate  Op = "truncate"
	OpMap       Op = "map"
	OpSync      Op = "sync"       // a whole file or directory
	OpSyncRange Op = "sync range" // a file's size, and Len bytes from Offset
)

// Call describes one call.
type Call struct {
	Op          Op
	Path        string
	NewPath     string // of a rename
	Offset, Len int
}

// An Interceptor stands between chronq and the system, so that tests can fail, watch or die at any call.
// It makes the real call with do.
type Interceptor func(c Call, do func() error) error

var interceptor atomic.Pointer[Interceptor]

// Intercept sends every call of this process through i, until restore is called.
func Intercept(i Interceptor) (restore func()) {
	old := interceptor.Swap(&i)
	return func() { interceptor.Store(old) }
}

func call(c Call, do func() error) error {
	var err error
	if i := interceptor.Load(); i != nil {
		err = (*i)(c, func() error { return retry(do) })
	} else {
		err = retry(do)
	}
	if err != nil {
		return &fs.PathError{Op: string(c.Op), Path: c.Path, Err: err}
	}
	return nil
}

func retry(do func() error) error {
	for {
		if err := do(); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}
