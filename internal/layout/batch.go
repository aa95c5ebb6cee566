package layout

// Messages returns the length-prefixed messages in the body of a batch.
func Messages(body []byte) []byte { return body[PrefixSize:] }

// PutCount sets the count in the body of a batch.
func PutCount(body []byte, count int) { le.PutUint32(body, uint32(count)) }

// PutPrefixed writes msg and its length at the start of b, and returns the rest of b.
func PutPrefixed(b, msg []byte) []byte {
	le.PutUint32(b, uint32(len(msg)))
	return b[PrefixSize+copy(b[PrefixSize:], msg):]
}

// CutPrefixed splits the first message from b. It reports false when b does not hold a whole one.
func CutPrefixed(b []byte) (msg, rest []byte, ok bool) {
	if len(b) < PrefixSize {
		return nil, nil, false
	}
	end := PrefixSize + uint64(le.Uint32(b))
	if end > uint64(len(b)) {
		return nil, nil, false
	}
	return b[PrefixSize:end:end], b[end:], true
}

// AddsUp reports whether b is exactly count length-prefixed messages.
func AddsUp(b []byte, count uint64) bool {
	size, ok := measure(b, count)
	return ok && size == len(b)
}

// measure returns the size of the first count messages of b, or false if b does not hold them.
func measure(b []byte, count uint64) (size int, ok bool) {
	for count > 0 && size+PrefixSize <= len(b) {
		// Equal lengths step by a known amount, so that each load need not wait for the one before.
		n := le.Uint32(b[size:])
		for {
			size += PrefixSize + int(n)
			count--
			if count == 0 || size+PrefixSize > len(b) || le.Uint32(b[size:]) != n {
				break
			}
		}
	}
	return size, count == 0 && size <= len(b)
}
