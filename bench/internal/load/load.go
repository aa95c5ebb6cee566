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

// distinct is how many messages a Fixed source cycles through. It is prime, so
// a lost or repeated page or batch is unlikely to leave a reader in step.
const distinct = 61

// ErrWrong means that a reader got something other than what was written.
var ErrWrong = errors.New("wrong message")

// Source is an endless cycle of messages. They are made ahead: stamping each
// one as it is sent would stall the copy that follows, and time the stall.
type Source struct {
	entries []entry
	at      *entry
}

// entry is laid out so that stepping and checking cost about a nanosecond.
type entry struct {
	msg            []byte
	next, previous *entry
	endsLength     int // len(msg) if CheckEnds may pass it, else -1
	head, tail     [8]byte
}

func newSource(msgs [][]byte) *Source {
	n := len(msgs)
	entries := make([]entry, n)
	for i, msg := range msgs {
		entries[i] = entry{msg: msg, next: &entries[(i+1)%n], previous: &entries[(i+n-1)%n], endsLength: -1}
	}
	return &Source{entries, &entries[0]}
}

// Fixed returns random messages of one size, the same in every process.
func Fixed(size int) *Source {
	const stride = 64 // the messages overlap, to stay in the cache
	noise := make([]byte, distinct*stride+size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise) // never fails
	var msgs [][]byte
	for i := range distinct {
		msgs = append(msgs, noise[i*stride:][:size])
	}
	return newSource(msgs)
}

// Logs returns the lines of the *.log files in dir, without their line ends.
func Logs(dir string) (*Source, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	var lines [][]byte
	for _, e := range entries {
		if filepath.Ext(e.Name()) != ".log" {
			continue
		}
		text, err := os.ReadFile(filepath.Join(dir, e.Name()))
		if err != nil {
			return nil, err
		}
		for line := range bytes.Lines(text) {
			lines = append(lines, bytes.TrimRight(line, "\r\n"))
		}
	}
	if len(lines) == 0 {
		return nil, fmt.Errorf("no lines in any *.log file of %s", dir)
	}
	return newSource(lines), nil
}

// From returns a separate Source of the same messages that starts at the given index.
func (s *Source) From(index uint64) *Source {
	return &Source{s.entries, &s.entries[index%uint64(len(s.entries))]}
}

// Sizes returns the mean and the largest size of a message.
func (s *Source) Sizes() (mean, largest int) {
	for _, e := range s.entries {
		mean += len(e.msg)
		largest = max(largest, len(e.msg))
	}
	return mean / len(s.entries), largest
}

// Next returns the next message, which the caller must not change.
func (s *Source) Next() []byte {
	e := s.at
	s.at = e.next
	return e.msg
}

// Fill lays up to limit messages in window, each behind its 4-byte length, and
// returns how many it laid and how many bytes they take.
func (s *Source) Fill(window []byte, limit int) (count, length int) {
	e := s.at
	for ; count < limit; count++ {
		end := length + 4 + len(e.msg)
		if end > len(window) {
			break
		}
		binary.LittleEndian.PutUint32(window[length:], uint32(len(e.msg)))
		copy(window[length+4:end], e.msg)
		length, e = end, e.next
	}
	s.at = e
	return count, length
}

// Check steps to the next message and reports whether got is that one.
func (s *Source) Check(got []byte) bool { return bytes.Equal(got, s.Next()) }

// CheckPrevious steps back by one message and reports whether got is that one.
func (s *Source) CheckPrevious(got []byte) bool {
	s.at = s.at.previous
	return bytes.Equal(got, s.at.msg)
}

// TrustEnds lets CheckEnds pass the messages of eight bytes or more, here and in every Source made by From.
func (s *Source) TrustEnds() {
	for i := range s.entries {
		if e := &s.entries[i]; len(e.msg) >= 8 {
			e.endsLength, e.head, e.tail = len(e.msg), [8]byte(e.msg), [8]byte(e.msg[len(e.msg)-8:])
		}
	}
}

// CheckEnds steps past the next message, and returns true, if got has its
// length and its first and last eight bytes. Otherwise Check decides. The two
// are separate so that each can be inlined.
func (s *Source) CheckEnds(got []byte) bool {
	e := s.at
	if len(got) != e.endsLength || [8]byte(got) != e.head || [8]byte(got[len(got)-8:]) != e.tail {
		return false
	}
	s.at = e.next
	return true
}
