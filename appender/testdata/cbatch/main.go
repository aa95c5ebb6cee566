// Command cbatch has a C function fill a batch.
package main

/*
#include <stdint.h>
#include <stdio.h>
#include <string.h>

static uint64_t write_messages(char *addr, long max_bytes, long max_msgs) {
	uint64_t count = 0, length = 0;
	for (; count < 3 && count < max_msgs && length + 32 <= max_bytes; count++) {
		uint32_t n = sprintf(addr + length + 4, "from C %d", (int)count);
		memcpy(addr + length, &n, 4);
		length += 4 + n;
	}
	return count << 32 | length;
}
*/
import "C"

import (
	"errors"
	"log"
	"os"
	"unsafe"

	"github.com/chronq/chronq/appender"
)

func main() {
	a, err := appender.Open(os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	_, _, err = a.AppendBatch(96, appender.BatchAppenderFunc(func(addr unsafe.Pointer, maxBytes, maxMsgs int) uint64 {
		return uint64(C.write_messages((*C.char)(addr), C.long(maxBytes), C.long(maxMsgs)))
	}))
	if err := errors.Join(err, a.Close()); err != nil {
		log.Fatal(err)
	}
}
