// Package sink delivers messages to a [Target] in batches, with retries and a verdict when it stalls.
//
//	Sink:       goroutines -> bounded memory -> delivery loop -> a queue or a Target
//	Forwarder:  queue      -> named position -> delivery loop -> Target
//
// A [Sink] is how many goroutines, or with [WithShared] many processes, write to one queue without waiting for the disk.
// Producers copy their messages into the newest of a list of batches, and one worker goroutine sends the oldest.
//
// A [Forwarder] is how a queue's messages reach another system, at least once, whatever the network does.
// It reads the queue with a tailer, and saves its position after each acknowledgement.
//
// The subpackages hold ready-made targets.
package sink
