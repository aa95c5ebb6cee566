// Package forwardbench measures each target behind a Forwarder against a bare loop
// with the same client, the mirror against a bare consumer, and the heap of
// "qdump forward" under a deep backlog.
//
//	go test ./forwardbench -bench 'Forward|Mirror' -benchtime 7x
//	go test ./forwardbench -bench Backlog -benchtime 1x -gb 10
//
// The Mosquitto rows need it installed, and the Kafka rows need Java and Maven.
package forwardbench
