package main

import "github.com/chronq/chronq/typed"

const gateways = 2

// Request says who sent an order or a cancel, and when.
type Request struct {
	Gateway uint64
	Number  uint64 // counts a gateway's requests from 0
	Sent    int64  // Unix nanoseconds
}

// Order buys a quantity, or sells it if that is negative.
type Order struct {
	Request
	Symbol   [8]byte
	Quantity int64
}

// Cancel takes back its gateway's last order.
type Cancel struct{ Request }

// Report is the engine's answer to one request.
type Report struct {
	Request
	Input    uint64 // the request's index in the queue of orders
	Change   int64
	Position int64 // the sum of all changes so far
}

var (
	orderType  = typed.Fixed[Order](1, "Order")
	cancelType = typed.Fixed[Cancel](2, "Cancel")
	reportType = typed.Fixed[Report](3, "Report")
)
