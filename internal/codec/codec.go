// Package codec writes messages as bare lines and as JSON lines, and reads JSON lines back.
// qdump prints and reads these forms, and the targets send them.
package codec

// AppendLine appends msg and a newline. A newline inside msg is left as it is.
func AppendLine(dst, msg []byte) []byte {
	return append(append(dst, msg...), '\n')
}
