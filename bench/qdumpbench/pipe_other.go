//go:build !linux

package main

import (
	"errors"
	"os"
)

func widen(*os.File) error { return errors.ErrUnsupported }
