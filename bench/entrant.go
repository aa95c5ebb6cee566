package main

import (
	"context"
	"errors"
	"os/exec"
	"runtime/debug"

	"github.com/chronq/chronq/bench/internal/contender"
	"github.com/chronq/chronq/bench/internal/java"
	"github.com/chronq/chronq/bench/internal/worker"
)

// entrant is a contender and its workers, which last the whole run so that a JVM stays warm.
type entrant struct {
	contender.Contender
	version     string
	unavailable error

	command func() (*exec.Cmd, error)
	workers []*worker.Process
}

func newEntrant(ctx context.Context, c config, name string) *entrant {
	e := &entrant{}
	e.Contender, _ = contender.Find(name)
	if e.Java == "" {
		e.version = moduleVersion(e.Module)
		e.command = func() (*exec.Cmd, error) { return job{Contender: name, Profile: c.profile}.command(ctx) }
		return e
	}
	var peer java.Program
	peer, e.unavailable = java.Harness(ctx, e.Java)
	e.version = peer.Version
	e.command = func() (*exec.Cmd, error) { return peer.Command(ctx), nil }
	return e
}

// start makes sure that n workers are running.
func (e *entrant) start(n int) error {
	for len(e.workers) < n {
		cmd, err := e.command()
		if err != nil {
			return err
		}
		w, err := worker.Start(cmd)
		if err != nil {
			return err
		}
		e.workers = append(e.workers, w)
	}
	return nil
}

func (e *entrant) stop() (err error) {
	for _, w := range e.workers {
		err = errors.Join(err, w.Stop())
	}
	e.workers = nil
	return err
}

// kill ends the workers after a failure. The next run starts new ones.
func (e *entrant) kill() {
	for _, w := range e.workers {
		w.Kill()
	}
	_ = e.stop() // it can only report the kill
}

func moduleVersion(path string) string {
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, m := range info.Deps {
			if m.Path == path {
				return path + " " + m.Version
			}
		}
	}
	return path
}
