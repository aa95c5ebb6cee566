// Package fuzz holds the tests that try to break a queue: fuzz targets, a model test,
// kills, power cuts and failing system calls. docs/durability.md says how to run them at length.
package fuzz
