package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strconv"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/stage"
	"github.com/chronq/chronq/tailer"
)

const (
	kills = 5
	// inFlight is how many requests the demo sends ahead of the answers that it has checked.
	inFlight = 50_000
)

func appendRequest(dst []byte, n int) []byte {
	return strconv.AppendInt(append(dst, "request "...), int64(n), 10)
}

func appendAnswer(dst, request []byte) []byte {
	return append(append(dst, "answer to "...), request...)
}

// answer is the stage's process.
func answer(ctx context.Context, dir string) error {
	var out []byte
	return stage.Run(ctx, filepath.Join(dir, "requests"), filepath.Join(dir, "answers"), "engine", func(in tailer.Message, emit func([]byte)) error {
		out = appendAnswer(out[:0], in.Data)
		emit(out)
		return nil
	})
}

// showStage sends requests through a stage, which it kills several times, and checks each answer.
func showStage(ctx context.Context, out io.Writer, dir string, count int) (err error) {
	a, err := appender.Open(filepath.Join(dir, "requests"))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, a.Close()) }()
	c := stageCheck{dir: dir, requests: a, count: count}
	defer func() {
		if c.answers != nil {
			err = errors.Join(err, c.answers.Close())
		}
	}()
	for life := 1; life <= kills+1; life++ {
		pid, err := c.runStageUntil(ctx, count*life/(kills+1))
		if err != nil {
			return err
		}
		if life <= kills {
			fmt.Fprintf(out, "         kill -9 %d after %d requests, and start it again\n", pid, c.sent)
		}
	}
	if _, more, err := c.answers.TryNext(); more || err != nil {
		return cmp.Or(err, errors.New("there are more answers than requests"))
	}
	fmt.Fprintf(out, "         %d requests, %d answers, in order: none lost, none repeated\n", c.sent, c.checked)
	return nil
}

type stageCheck struct {
	dir                  string
	requests             *appender.Appender
	answers              *tailer.Tailer
	count, sent, checked int
}

// runStageUntil starts the stage, and kills it once so many answers have been checked.
func (c *stageCheck) runStageUntil(ctx context.Context, answers int) (pid int, err error) {
	engine, err := startChild(ctx, "the stage", "-stage", c.dir)
	if err != nil {
		return 0, err
	}
	defer engine.kill()
	if c.answers == nil {
		c.answers, err = tailer.Open(filepath.Join(c.dir, "answers"), tailer.WaitForQueue(engine.ctx))
	}
	var request, want []byte
	for ; err == nil && c.checked < answers; c.checked++ {
		for ; err == nil && c.sent < min(c.checked+inFlight, c.count); c.sent++ {
			request = appendRequest(request[:0], c.sent)
			_, err = c.requests.Append(request)
		}
		if err != nil {
			break
		}
		request = appendRequest(request[:0], c.checked)
		want = appendAnswer(want[:0], request)
		var got tailer.Message
		if got, err = c.answers.Next(engine.ctx); err == nil && !bytes.Equal(got.Data, want) {
			err = fmt.Errorf("answer %d is %q, not %q", got.Index, got.Data, want)
		}
	}
	return engine.Process.Pid, cmp.Or(context.Cause(engine.ctx), err)
}
