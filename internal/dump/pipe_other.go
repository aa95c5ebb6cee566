//go:build !linux

package dump

func (o *outlet) widen() {}

// unread is unknown here, so what is in the pipe counts as gone out.
func (o *outlet) unread() int64 { return 0 }
