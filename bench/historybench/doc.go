// Package historybench measures compressed segments against zstd, and package chronicle against Chronicle Queue's own readers.
// Each benchmark runs its contenders in turn, and reports their medians and the ratio.
//
//	go test ./historybench -bench Compressed -benchtime 7x -logs 'DIR/*.log'
//	go test ./historybench -bench Chronicle -benchtime 5x
//
// The first needs zstd and zstdgrep, and makes up a log if it is given none. The second needs Java and Maven.
package historybench
