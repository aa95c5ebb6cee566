// Package load makes the messages that writers send and checks those that readers get.
package load

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
)

// Distinct is how many messages a Fixed source cycles through. It is prime, so
// a lost or repeated page or batch is unlikely to leave a reader in step.
const Distinct = 61

// ErrWrong means that a reader got something other than what was written.
var ErrWrong = errors.New("wrong message")

// Source is an endless cycle of messages. They are made ahead: stamping each
// one as it is sent would stall the copy that follows, and time the stall.
type Source struct {
	// EndsOnly makes Check compare only the length and the first and last eight bytes.
	EndsOnly bool

	msgs [][]byte
	next int
}

// Fixed returns random messages of one size, the same in every process.
func Fixed(size int) *Source {
	const stride = 64 // the messages overlap, to stay in the cache
	noise := make([]byte, Distinct*stride+size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise) // never fails
	s := &Source{}
	for i := range Distinct {
		s.msgs = append(s.msgs, noise[i*stride:][:size])
	}
	return s
}

// Logs returns the lines of the *.log files in dir, without their line ends.
func Logs(dir string) (*Source, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	s := &Source{}
	for _, e := range entries {
		if filepath.Ext(e.Name()) != ".log" {
			continue
		}
		text, err := os.ReadFile(filepath.Join(dir, e.Name()))
		if err != nil {
			return nil, err
		}
		for line := range bytes.Lines(text) {
			s.msgs = append(s.msgs, bytes.TrimRight(line, "\r\n"))
		}
	}
	if len(s.msgs) == 0 {
		return nil, fmt.Errorf("no lines in any *.log file of %s", dir)
	}
	return s, nil
}

// From returns a separate Source of the same messages that starts at the given index.
func (s *Source) From(index uint64) *Source {
	return &Source{EndsOnly: s.EndsOnly, msgs: s.msgs, next: int(index % uint64(len(s.msgs)))}
}

// Sizes returns the mean and the largest size of a message.
func (s *Source) Sizes() (mean, largest int) {
	for _, m := range s.msgs {
		mean += len(m)
		largest = max(largest, len(m))
	}
	return mean / len(s.msgs), largest
}

// Next returns the next message, which the caller must not change.
func (s *Source) Next() []byte {
	m := s.msgs[s.next]
	if s.next++; s.next == len(s.msgs) {
		s.next = 0
	}
	return m
}

// Fill lays up to limit messages in window, each behind its 4-byte length, and
// returns how many it laid and how many bytes they take.
func (s *Source) Fill(window []byte, limit int) (count, length int) {
	msgs, next := s.msgs, s.next
	for ; count < limit; count++ {
		m := msgs[next]
		end := length + 4 + len(m)
		if end > len(window) {
			break
		}
		copy(window[length+4:end], m)
		binary.LittleEndian.PutUint32(window[length:], uint32(len(m)))
		length = end
		if next++; next == len(msgs) {
			next = 0
		}
	}
	s.next = next
	return count, length
}

// Check reports whether got is the next message.
func (s *Source) Check(got []byte) bool {
	want := s.Next()
	if n := len(want); s.EndsOnly && n >= 8 && len(got) == n {
		return [8]byte(got) == [8]byte(want) && [8]byte(got[n-8:]) == [8]byte(want[n-8:])
	}
	return bytes.Equal(got, want)
}

// CheckPrevious steps back by one message and reports whether got is that one.
func (s *Source) CheckPrevious(got []byte) bool {
	if s.next == 0 {
		s.next = len(s.msgs)
	}
	s.next--
	return bytes.Equal(got, s.msgs[s.next])
}
