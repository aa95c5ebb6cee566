package codec

// AppendJSONString appends s as a JSON string, escaped like the text of a message. It reports false if s is not UTF-8.
func AppendJSONString(dst, s []byte) (_ []byte, ok bool) {
	dst, ok = appendEscaped(append(dst, '"'), s)
	return append(dst, '"'), ok
}
