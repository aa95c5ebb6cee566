// Package chronicle reads the files of Chronicle Queue, versions 4 and 5, without a JVM. It never writes to them.
//
// A Chronicle queue is a directory with one .cq4 file for each cycle, which is a period of time such as a day.
// A message's index holds its cycle in the high bits and its number within the cycle in the low bits, so
// indexes jump from one file to the next. A message has no time of its own, and is given the start of its cycle.
//
// [Open] returns a [Reader], which maps one file at a time and can follow a running Java writer. [Info] describes
// a queue, [AppendJSON] decodes a message that was written as BinaryWire, and [Import] copies a queue into chronq.
//
// The files have no checksums, so a changed byte inside a message cannot be noticed. A Reader does compare the
// lengths of the records with the file's size, its write position and its index, and reports a mismatch as a
// *queue.DamageError. Its other errors are named in package queue too.
package chronicle
