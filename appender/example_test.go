package appender_test

import (
	"encoding/binary"
	"fmt"
	"log"
	"os"
	"unsafe"

	"github.com/chronq/chronq/appender"
)

// open returns an appender on a new queue, and a function that removes it.
func open() (*appender.Appender, func()) {
	dir, err := os.MkdirTemp("", "chronq")
	if err != nil {
		log.Fatal(err)
	}
	a, err := appender.Open(dir)
	if err != nil {
		log.Fatal(err)
	}
	return a, func() {
		a.Close()
		os.RemoveAll(dir)
	}
}

func ExampleAppender_Append() {
	a, remove := open()
	defer remove()

	index, err := a.Append([]byte("hello")) // visible, and safe from a crash
	fmt.Println(index, err)
	fmt.Println(a.Sync()) // safe from a power cut
	// Output:
	// 0 <nil>
	// <nil>
}

func ExampleAppender_AppendInPlace() {
	a, remove := open()
	defer remove()

	fmt.Println(a.AppendInPlace(64, func(window []byte) (int, error) {
		return binary.Encode(window, binary.LittleEndian, struct{ Price, Size int64 }{10125, 300})
	}))
	// Output: 0 <nil>
}

func ExampleAppender_AppendBatch() {
	a, remove := open()
	defer remove()

	pending := []string{"buy 100", "sell 40", "buy 7"}
	write := func(addr unsafe.Pointer, maxBytes, maxMsgs int) uint64 {
		window := unsafe.Slice((*byte)(addr), maxBytes)
		count, length := 0, 0
		for _, msg := range pending {
			if count == maxMsgs || length+4+len(msg) > maxBytes {
				break
			}
			copy(window[length+4:], msg)                                     // data first
			binary.LittleEndian.PutUint32(window[length:], uint32(len(msg))) // length last
			count, length = count+1, length+4+len(msg)
		}
		return appender.Pack(count, length)
	}
	fmt.Println(a.AppendBatch(4+len(pending[0]), appender.BatchAppenderFunc(write)))
	// Output: 0 3 <nil>
}
