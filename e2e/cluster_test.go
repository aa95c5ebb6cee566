package e2e

import (
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/e2e/testserver"
	"github.com/chronq/chronq/internal/testq"
)

func threeReplicas(c *jetstream.StreamConfig) { c.Replicas, c.AllowAtomicPublish = 3, true }

func TestClusterLosesItsLeaderWhileForwarderAndMirrorAreKilled(t *testing.T) {
	t.Parallel()
	cluster := testserver.StartCluster(t)
	testStream(t, testserver.Connect(t, cluster.Hosts()), threeReplicas)
	replicate(t, cluster.Hosts(), func(round int) (restart func()) {
		switch leader := cluster.Leader(t, "S"); round % 8 {
		case 1:
			leader.Stop()
			return func() { leader.Restart(t) }
		case 4:
			require.NoError(t, leader.JetStreamStepdownStream(server.DEFAULT_GLOBAL_ACCOUNT, "S"))
		}
		return nil
	})
}

// replicate takes a growing queue through the cluster at hosts into another queue, which must come out equal.
// In each round it calls disturb while many publishes are in flight, and then kills the forwarder, the mirror or both.
func replicate(t *testing.T, hosts string, disturb func(round int) (restart func())) {
	src, replica, random := newSource(t, 0), testq.Dir(t), newRand()
	startForwarder := func() *process { return forward(t, src.dir, "nats://"+hosts+"/live", "--timeout", "1s") }
	mirrorArgs := []string{"mirror", "--from", "nats://" + hosts + "/S", replica, "--timeout", "1s"}
	forwarder, mirror := startForwarder(), start(t, mirrorArgs...)
	flows := func() {
		src.add(t, 10)
		eventually(t, func() bool { return queueEnd(replica) >= src.len() }, "forwarder:\n%v\nmirror:\n%v", &forwarder.stderr, &mirror.stderr)
	}
	for round := range *kills {
		flows()
		src.add(t, 3000)
		pause(random, 20*time.Millisecond)
		restart := disturb(round)
		if round%3 != 1 {
			forwarder.kill()
			forwarder = startForwarder()
		}
		if round%3 != 2 {
			pause(random, 10*time.Millisecond)
			mirror.kill()
			mirror = start(t, mirrorArgs...)
		}
		if restart != nil {
			flows()
			restart()
		}
	}
	flows()
	eventually(t, func() bool { return committed(src.dir) == src.len() })
	mirror.kill()
	start(t, append(mirrorArgs, "--once")...).exits(0) // for any repeat at the stream's end
	t.Log(src.len(), "messages")
	same(t, testq.ReadAll(t, src.dir), testq.ReadAll(t, replica))
}
