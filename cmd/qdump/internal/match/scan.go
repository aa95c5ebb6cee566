package match

import "slices"

// Scanner searches many messages that lie in one buffer, which is much faster than
// searching each. It only rules messages out: the rest still need Filter.Keep.
// Each goroutine needs its own.
type Scanner struct {
	needs []literal
	found []int // for each, its next place in text
	text  []byte
}

// NewScanner returns nil if the filter is nil, or may keep a message that holds no known literal.
func (f *Filter) NewScanner() *Scanner {
	if f == nil || len(f.include) == 0 {
		return nil
	}
	var s Scanner
	for _, p := range f.include {
		if len(p.needs) == 0 {
			return nil
		}
		s.needs = append(s.needs, p.needs...)
	}
	s.found = make([]int, len(s.needs))
	return &s
}

// Reset starts on a new buffer.
func (s *Scanner) Reset(text []byte) {
	s.text = text
	for i := range s.found {
		s.found[i] = -1
	}
}

// Next returns an offset, at or after from, such that the filter keeps no message that lies
// between the two. It is the length of the text if no more are kept. from must never decrease.
func (s *Scanner) Next(from int) int {
	for i, at := range s.found {
		if at >= from {
			continue
		}
		s.found[i] = len(s.text)
		if at := s.needs[i].index(s.text[from:]); at >= 0 {
			s.found[i] = from + at
		}
	}
	return slices.Min(s.found)
}
