package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/sink"
	"github.com/chronq/chronq/typed"
)

// saveEvery is how many requests a gateway sends between two checkpoints.
const saveEvery = 50

// isCancel and quantity stand for what the gateway's customers ask for.
func isCancel(number uint64) bool      { return number%5 == 4 }
func quantity(id, number uint64) int64 { return int64((number*37+id*11)%200) - 100 }

// gateway sends its requests. After a kill it goes on from its last checkpoint, so it may send some again, and the engine drops those.
func gateway(ctx context.Context, c config, id uint64) (err error) {
	s, err := sink.Open(c.queue("orders"), sink.WithShared())
	if err != nil {
		return err
	}
	defer func() {
		closing, cancel := context.WithTimeout(context.Background(), 10*time.Second)
		defer cancel()
		err = errors.Join(err, s.Close(closing))
	}()
	orders, err := typed.NewSinkWriter(ctx, s, orderType)
	if err != nil {
		return err
	}
	cancels, err := typed.NewSinkWriter(ctx, s, cancelType)
	if err != nil {
		return err
	}
	name := fmt.Sprint("gateway/", id)
	saved, err := s.InitCheckpoint(ctx, name, []byte("0"))
	if err != nil {
		return err
	}
	number, err := strconv.ParseUint(string(saved), 10, 64)

	for ; err == nil && number < c.requests; number++ {
		time.Sleep(c.pause)
		request := Request{id, number, time.Now().UnixNano()}
		if isCancel(number) {
			err = cancels.Emit(ctx, Cancel{request})
		} else {
			err = orders.Emit(ctx, Order{request, [8]byte{'A', 'C', 'M', 'E'}, quantity(id, number)})
		}
		if next := number + 1; err == nil && next%saveEvery == 0 {
			err = s.EmitWithCheckpoints(ctx, nil, appender.Checkpoint{Name: name, Value: strconv.AppendUint(nil, next, 10)})
		}
		err = cmp.Or(err, ctx.Err())
	}
	return err
}
