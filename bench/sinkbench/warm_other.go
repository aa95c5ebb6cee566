//go:build !linux

package main

func warm(int) {}
