package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime/pprof"

	"github.com/chronq/chronq/bench/internal/contender"
	"github.com/chronq/chronq/bench/internal/probe"
	"github.com/chronq/chronq/bench/internal/worker"
)

// The driver measures nothing itself. It runs this program again with a job in
// this variable, so that no contender shares a heap or a scheduler with another.
const jobVariable = "CHRONQ_BENCH_JOB"

var errNotChild = errors.New("not a child process")

// job is a worker for Contender, or else a probe.
type job struct {
	Contender string
	Probe     string
	Env       probe.Env
	Profile   string
}

func (j job) command(ctx context.Context) (*exec.Cmd, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	text, err := json.Marshal(j)
	cmd := exec.CommandContext(ctx, self)
	cmd.Env = append(os.Environ(), jobVariable+"="+string(text))
	cmd.Stderr = os.Stderr
	return cmd, err
}

func runAsChild() error {
	text, ok := os.LookupEnv(jobVariable)
	if !ok {
		return errNotChild
	}
	var j job
	if err := json.Unmarshal([]byte(text), &j); err != nil {
		return err
	}
	if j.Profile != "" {
		f, err := os.CreateTemp(j.Profile, j.Contender+j.Probe+"-*.pprof")
		if err != nil {
			return err
		}
		defer f.Close()
		if err := pprof.StartCPUProfile(f); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	if j.Probe != "" {
		return runProbe(j)
	}
	c, ok := contender.Find(j.Contender)
	if !ok {
		return fmt.Errorf("no contender %q", j.Contender)
	}
	return worker.Serve(c, os.Stdin, os.Stdout)
}

func runProbe(j job) error {
	j.Env.Child = func(name string) (*exec.Cmd, error) {
		return job{Probe: name, Env: j.Env}.command(context.Background())
	}
	figures, err := probe.Run(j.Probe, j.Env)
	if err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(figures)
}
