module github.com/chronq/chronq/bench

go 1.26.8

require github.com/chronq/chronq v0.0.0

require (
	github.com/edsrzf/mmap-go v1.2.0 // indirect
	github.com/grandecola/bigqueue v0.2.0 // indirect
	github.com/grandecola/mmap v0.2.0 // indirect
	github.com/stretchr/testify v1.12.1 // indirect
	github.com/tidwall/gjson v1.10.2 // indirect
	github.com/tidwall/match v1.1.1 // indirect
	github.com/tidwall/pretty v1.2.0 // indirect
	github.com/tidwall/tinylru v1.1.0 // indirect
	github.com/tidwall/wal v1.2.1 // indirect
	golang.org/x/sys v0.51.0 // indirect
)

replace github.com/chronq/chronq => ../
