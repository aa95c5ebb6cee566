package httptarget_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/sink"
	"github.com/chronq/chronq/sink/format"
	"github.com/chronq/chronq/sink/httptarget"
)

// A producer appends whatever the network does, and a forwarder delivers later.
func Example() {
	check := func(err error) {
		if err != nil {
			log.Fatal(err)
		}
	}
	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		fmt.Printf("%s messages:\n%s", r.Header.Get(httptarget.HeaderCount), body)
	}))
	defer receiver.Close()
	dir, err := os.MkdirTemp("", "events")
	check(err)
	defer os.RemoveAll(dir)

	a, err := appender.Open(dir)
	check(err)
	_, err = a.AppendAll([][]byte{[]byte("door opened"), []byte("door closed")})
	check(err)
	check(a.Close())

	target, err := httptarget.New(receiver.URL, httptarget.WithFormat(format.Lines))
	check(err)
	defer target.Close()
	f, err := sink.NewForwarder(dir, "api", target)
	check(err)
	check(f.CatchUp(context.Background()))
	check(f.Close(context.Background()))
	// Output:
	// 2 messages:
	// door opened
	// door closed
}
