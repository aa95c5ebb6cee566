// Command producer appends one message to the queue "orders".
package main

import (
	"errors"
	"log"

	"github.com/chronq/chronq/appender"
)

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	a, err := appender.Open("orders")
	if err != nil {
		return err
	}
	_, err = a.Append([]byte("buy 100")) // visible at once, and safe from a crash
	return errors.Join(err, a.Close())   // safe from a power cut
}
