package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/tailer"
	"github.com/chronq/chronq/typed"
)

// order has the same fields as the class Order in java/ChronicleStage.java.
type order struct {
	ID, Account     uint64
	Symbol          [8]byte
	Price, Quantity int64
	Side, Venue     int32
}

const orderSize = typed.HeaderSize + 48

var orderType = typed.Fixed[order](1, "Order")

func newOrder(i int) order {
	return order{ID: uint64(i), Account: 7, Symbol: [8]byte{'A', 'C', 'M', 'E'}, Price: 10_000, Quantity: 1, Side: 1, Venue: 2}
}

// put and parse are what a careful programmer would write without package typed, for the same bytes.
func (o *order) put(b []byte) {
	_ = b[orderSize-1]
	le.PutUint32(b, 1)
	le.PutUint64(b[4:], o.ID)
	le.PutUint64(b[12:], o.Account)
	*(*[8]byte)(b[20:]) = o.Symbol
	le.PutUint64(b[28:], uint64(o.Price))
	le.PutUint64(b[36:], uint64(o.Quantity))
	le.PutUint32(b[44:], uint32(o.Side))
	le.PutUint32(b[48:], uint32(o.Venue))
}

func (o *order) parse(b []byte) error {
	if len(b) != orderSize || le.Uint32(b) != 1 {
		return errors.New("not an order")
	}
	o.ID, o.Account, o.Symbol = le.Uint64(b[4:]), le.Uint64(b[12:]), [8]byte(b[20:])
	o.Price, o.Quantity, o.Side, o.Venue = int64(le.Uint64(b[28:])), int64(le.Uint64(b[36:])), int32(le.Uint32(b[44:])), int32(le.Uint32(b[48:]))
	return nil
}

// tally is the service that the orders are for. It counts those that come in order.
type tally struct{ count uint64 }

//go:noinline
func (t *tally) take(o *order) {
	if o.ID == t.count && o.Venue == 2 {
		t.count += uint64(o.Quantity)
	}
}

// writeAndRead times two loops, which write all the orders and then read them.
func writeAndRead(dir string, write func(*appender.Appender) error, read func(*tailer.Tailer, *tally) error) ([]float64, error) {
	a, err := appender.Open(dir)
	if err != nil {
		return nil, err
	}
	start := time.Now()
	err = write(a)
	writing := each(time.Since(start))
	if err := errors.Join(err, a.Close(), intoPageCache(dir)); err != nil {
		return nil, err
	}
	t, err := tailer.Open(dir)
	if err != nil {
		return nil, err
	}
	defer t.Close()
	var orders tally
	start = time.Now()
	err = read(t, &orders)
	reading := each(time.Since(start))
	if err == nil && orders.count != uint64(*count) {
		err = fmt.Errorf("%d orders came back", orders.count)
	}
	return []float64{writing, reading, writing + reading}, err
}

func typedOrders(dir string) ([]float64, error) {
	return writeAndRead(dir, func(a *appender.Appender) error {
		w, err := typed.NewWriter(a, orderType)
		for i := 0; i < *count && err == nil; i++ {
			_, err = w.Append(newOrder(i))
		}
		return err
	}, func(t *tailer.Tailer, orders *tally) error {
		r, err := typed.NewReader(dir, typed.On(orderType, func(_ tailer.Message, o order) error {
			orders.take(&o)
			return nil
		}))
		for err == nil {
			msg, ok, readErr := t.TryNext()
			if !ok {
				return readErr
			}
			err = r.Handle(msg)
		}
		return err
	})
}

func inPlaceOrders(dir string) ([]float64, error) {
	return writeAndRead(dir, func(a *appender.Appender) (err error) {
		for i := 0; i < *count && err == nil; i++ {
			o := newOrder(i)
			_, err = a.AppendInPlace(orderSize, func(window []byte) (int, error) {
				o.put(window)
				return orderSize, nil
			})
		}
		return err
	}, readByHand)
}

func rawOrders(dir string) ([]float64, error) {
	return writeAndRead(dir, func(a *appender.Appender) (err error) {
		msg := make([]byte, orderSize)
		for i := 0; i < *count && err == nil; i++ {
			o := newOrder(i)
			o.put(msg)
			_, err = a.Append(msg)
		}
		return err
	}, readByHand)
}

func readByHand(t *tailer.Tailer, orders *tally) error {
	for {
		msg, ok, err := t.TryNext()
		if !ok {
			return err
		}
		var o order
		if err := o.parse(msg.Data); err != nil {
			return err
		}
		orders.take(&o)
	}
}
