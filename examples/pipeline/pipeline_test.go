package main

import (
	"context"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/internal/testq"
	"github.com/chronq/chronq/queue"
	"github.com/chronq/chronq/typed"
)

// The pipeline starts its own executable for each role, which here is the test binary.
func TestMain(m *testing.M) {
	if slices.Contains(os.Args, "-role") {
		main()
		return
	}
	m.Run()
}

func TestEveryRequestIsAnsweredOnceThroughKills(t *testing.T) {
	const killsEach = 10
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	c := config{dir: testq.Scratch(t), requests: 1 << 40, pause: 100 * time.Microsecond} // the gateways cannot finish during the kills
	running := map[string]*exec.Cmd{}
	start := func(role string) {
		running[role] = command(ctx, c, role)
		require.NoError(t, running[role].Start())
	}
	kill := func(role string) {
		cmd := running[role]
		delete(running, role)
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		require.Equal(t, syscall.SIGKILL, cmd.ProcessState.Sys().(syscall.WaitStatus).Signal(), "%s: %v", role, cmd.ProcessState)
	}
	killAll := func() {
		for role := range running {
			kill(role)
		}
	}
	defer killAll()
	count := func(name string) uint64 {
		info, _ := queue.Info(c.queue(name))
		return info.Next
	}

	for _, role := range roles {
		start(role)
	}
	random, victims := rand.New(rand.NewPCG(1, 2)), slices.Repeat(roles, killsEach)
	random.Shuffle(len(victims), func(i, j int) { victims[i], victims[j] = victims[j], victims[i] })
	for _, role := range victims {
		if lines := count("ledger"); random.IntN(3) > 0 { // the other kills come while something is still starting
			require.Eventually(t, func() bool { return count("ledger") > lines+20 }, time.Minute, time.Millisecond)
		}
		time.Sleep(time.Duration(random.IntN(10_000)) * time.Microsecond)
		kill(role)
		start(role)
	}
	killAll()

	c.requests = count("orders") + 100
	require.NoError(t, runUntilDone(ctx, c))
	var out strings.Builder
	require.NoError(t, check(&out, c))
	t.Log("\n" + out.String())
	require.Equal(t, 3, strings.Count(out.String(), "p50"))

	for name, want := range map[string][]typed.Description{
		"orders": {orderType.Description(), cancelType.Description()}, "reports": {reportType.Description()}, "ledger": nil,
	} {
		testq.ExpectSound(t, c.queue(name))
		types, err := typed.Descriptions(c.queue(name))
		require.NoError(t, err)
		require.Equal(t, want, types)
	}
}
