package store

import (
	"fmt"

	"github.com/chronq/chronq/internal/layout"
	"github.com/chronq/chronq/internal/segment"
)

// A crossing is what is known where one segment ends and the next should begin. Tailers, seeks, scans
// and recovery all collect these facts and ask decide, so they agree on where the queue ends.
type crossing struct {
	link     linkState
	next     nextState
	adjacent bool // the next segment has the very next number
	trusted  bool // the next segment proves that no power cut came before it: it has a mark, or its appender still runs
	gone     bool // the earlier segment has been deleted or replaced since it was opened
}

// linkState is what the earlier segment's end frame says of a next segment.
type linkState int

const (
	linkUnread    linkState = iota // a seek has jumped to the next segment, and has not read the earlier one
	linkNone                       // an appender ended its epoch there, so there may be none
	linkTentative                  // one follows, but no sync has covered the roll, so a power cut may have taken it
	linkPromised                   // one follows, and the roll is durable
)

// nextState is what was found in the file with the lowest later number.
type nextState int

const (
	nextMissing    nextState = iota // there is no such file
	nextUnreadable                  // its header is not sound
	nextForeign                     // it is of another queue, or starts at an earlier index or epoch
	nextLater                       // it starts at a later index
	nextFits                        // it starts at the index at which the earlier one ends
)

// A verdict says how the queue goes on at a crossing.
type verdict int

const (
	goesOn         verdict = iota
	goesOnAfterGap         // whole segments, or the start of the next, were deleted
	endsHere               // for now; for a seek, it means that the earlier segment has to be read to find out
	damaged
)

// decide says whether the queue goes on in the next segment. The first row that matches counts.
//
//	   next segment  link       other facts                verdict
//	A  missing       promised                              damaged
//	B  missing       any                                   ends here
//	C  unreadable    tentative                             ends here: a torn roll
//	D  unreadable    unread                                ends here
//	E  unreadable    any                                   damaged
//	F  readable      tentative  not adjacent, not trusted  ends here: a power cut took one roll, and kept a later one
//	G  readable      unread     not trusted                ends here: it may lie beyond a torn tail
//	H  foreign       any                                   damaged
//	I  later         any        adjacent, not gone         damaged: indexes are missing, and no trim explains it
//	J  later         any                                   goes on after a gap
//	K  fits          any        not adjacent               goes on after a gap, of segments without messages
//	L  fits          any                                   goes on
func (c crossing) decide() verdict {
	switch {
	case c.next == nextMissing && c.link == linkPromised: // A
		return damaged
	case c.next == nextMissing: // B
		return endsHere
	case c.next == nextUnreadable && (c.link == linkTentative || c.link == linkUnread): // C, D
		return endsHere
	case c.next == nextUnreadable: // E
		return damaged
	case !c.trusted && (c.link == linkTentative && !c.adjacent || c.link == linkUnread): // F, G
		return endsHere
	case c.next == nextForeign, c.next == nextLater && c.adjacent && !c.gone: // H, I
		return damaged
	case c.next == nextLater, !c.adjacent: // J, K
		return goesOnAfterGap
	}
	return goesOn // L
}

// linkOf returns what the end frame of s says. Call it before looking for the next segment, which a sync may make durable meanwhile.
func linkOf(s *segment.Segment, end *layout.Frame) linkState {
	switch {
	case !end.Link.Follows:
		return linkNone
	case s.Durable(end.Offset):
		return linkPromised
	}
	return linkTentative
}

// newCrossing collects the facts between the open segment s, whose indexes end at end, and the readable segment next.
func newCrossing(s *segment.Segment, end uint64, link linkState, next *segment.Segment) crossing {
	c := crossing{link: link, next: nextFits, adjacent: next.Number == s.Number+1, trusted: next.Marked()}
	if next.Queue != s.Queue || next.Epoch < s.Epoch || next.First < end {
		c.next = nextForeign
	} else if next.First > end {
		c.next = nextLater
	}
	if c.next == nextLater || !c.adjacent {
		c.gone = moved(s)
	}
	return c
}

// mismatch says why next cannot come after s, whose indexes end at end.
func mismatch(s *segment.Segment, end uint64, next *segment.Segment) string {
	if next.Queue != s.Queue {
		return "the segment belongs to another queue"
	}
	return fmt.Sprintf("the segment starts at index %d of epoch %d, but the one before ends at index %d of epoch %d", next.First, next.Epoch, end, s.Epoch)
}
