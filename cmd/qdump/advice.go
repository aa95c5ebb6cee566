package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/chronq/chronq/chronicle"
	"github.com/chronq/chronq/cmd/qdump/internal/dump"
	"github.com/chronq/chronq/cmd/qdump/internal/screen"
	"github.com/chronq/chronq/queue"
)

const noLockFile = "The lock ends with its process; there is no file to delete."

// advised is an error that already says what to do, on its later lines.
func advised(err error, format string, args ...any) error {
	return fmt.Errorf("%w\n%s", err, fmt.Sprintf(format, args...))
}

// advice says what to do about err, which came from working on the queue in dir.
func advice(err error, dir string) string {
	if strings.Contains(err.Error(), "\n") {
		return ""
	}
	whole := quote(queueDir(dir))
	switch {
	case chronicle.IsQueue(dir):
		return chronicleAdvice(err, dir)
	case errors.Is(err, queue.ErrNoQueue):
		return findQueue(dir)
	case errors.Is(err, queue.ErrUnsupported):
		return fmt.Sprintf("A newer chronq wrote this queue. Upgrade qdump: this is version %s.", buildVersion())
	case errors.Is(err, queue.ErrLocked):
		return "Stop the process that is using it first.\n" + noLockFile
	case errors.As(err, new(*queue.DamageError)):
		return fmt.Sprintf("See all the damage with 'qdump verify %s'.\nSave what is intact with 'qdump repair %[1]s NEWDIR'.", whole)
	case errors.Is(err, queue.ErrNoTailer):
		return fmt.Sprintf("See the names with 'qdump tailers %s'.", whole)
	case errors.Is(err, queue.ErrNetworkFS):
		return "Put the queue on a local disk.\n'qdump forward' carries messages to other hosts.\nIf it is local after all, as 9p is under gVisor, add --any-file-system."
	case errors.Is(err, queue.ErrFailed) && errors.Is(err, fs.ErrNotExist):
		return "Leave a queue's files where they are while it is written. To delete old messages, use 'qdump trim'."
	case errors.Is(err, queue.ErrFailed):
		return "The disk failed a write.\nCheck the kernel's log; the next append recovers the queue."
	case errors.Is(err, syscall.ENOSPC):
		return fmt.Sprintf("Free some space. If the queue is on that disk, this needs none to work:\nqdump trim %s --max-size SIZE", whole)
	case errors.Is(err, fs.ErrPermission):
		return "Run this as the owner of the files, or as a member of their group."
	}
	return ""
}

// queueDir returns path, or its directory if it is one segment.
func queueDir(path string) string {
	if dump.IsSegment(path) {
		return filepath.Dir(path)
	}
	return path
}

// findQueue looks beside a wrong path for the queue that was meant.
func findQueue(path string) string {
	const mostTried = 100
	info, err := os.Stat(path)
	if err != nil {
		return fmt.Sprintf("Check the path. To create a queue there, use 'qdump append %s'.", quote(path))
	}
	near := []string{filepath.Join(path, "..")}
	entries, _ := os.ReadDir(path)
	for _, entry := range entries {
		if entry.IsDir() && len(near) < mostTried {
			near = append(near, filepath.Join(path, entry.Name()))
		}
	}
	for _, dir := range near {
		if _, err := queue.Info(dir); err == nil {
			return fmt.Sprintf("There is a queue in %s.", quote(dir))
		}
	}
	if !info.IsDir() {
		return fmt.Sprintf("To store this file's lines in a queue, use 'qdump append DIR %s'.", quote(path))
	}
	return "Give the directory that the appender was opened on."
}

// quote makes a word safe to paste into a shell.
func quote(word string) string {
	const safe = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+.,/:@"
	if word != "" && strings.Trim(word, safe) == "" {
		return word
	}
	return "'" + strings.ReplaceAll(screen.Escape(word), "'", `'\''`) + "'"
}
