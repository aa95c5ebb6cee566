// Package sink delivers messages to a [Target] in batches, with retries and a verdict when it stalls.
//
//	Sink:       goroutines -> bounded memory -> delivery loop -> Target (usually a queue)
//	Forwarder:  queue      -> named position -> delivery loop -> Target
//
// A Sink is how many goroutines write to one queue without touching the disk.
// A Forwarder is how a queue's messages reach another system, at least once,
// whatever the network does. The subpackages hold ready-made targets.
package sink
