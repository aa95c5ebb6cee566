package tailer_test

import (
	"fmt"
	"log"
	"os"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/tailer"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// orders returns a new queue of three messages.
func orders() (dir string) {
	dir, err := os.MkdirTemp("", "chronq")
	check(err)
	a, err := appender.Open(dir)
	check(err)
	_, err = a.AppendAll([][]byte{[]byte("buy 100"), []byte("sell 40"), []byte("buy 7")})
	check(err)
	check(a.Close())
	return dir
}

func ExampleNamed() {
	dir := orders()
	defer os.RemoveAll(dir)

	for run := range 2 { // each takes up where the last committed
		t, err := tailer.Open(dir, tailer.Named("billing"))
		check(err)
		msg, _, err := t.TryNext()
		check(err)
		fmt.Printf("run %d: %s\n", run, msg.Data)
		check(t.Commit())
		check(t.Close())
	}
	// Output:
	// run 0: buy 100
	// run 1: sell 40
}

func ExampleTailer_Backward() {
	dir := orders()
	defer os.RemoveAll(dir)

	t, err := tailer.Open(dir)
	check(err)
	defer t.Close()
	check(t.MoveToEnd())
	for msg, err := range t.Backward() {
		check(err)
		fmt.Printf("%d %s\n", msg.Index, msg.Data)
	}
	// Output:
	// 2 buy 7
	// 1 sell 40
	// 0 buy 100
}
