// Command consumer prints the next message of the queue "orders", and commits it.
package main

import (
	"context"
	"fmt"
	"log"

	"github.com/chronq/chronq/tailer"
)

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	t, err := tailer.Open("orders", tailer.Named("billing"))
	if err != nil {
		return err
	}
	defer t.Close()
	msg, err := t.Next(context.Background()) // waits; msg.Data is not copied
	if err != nil {
		return err
	}
	fmt.Printf("%d %s\n", msg.Index, msg.Data)
	return t.Commit() // the next run starts after it
}
