package natstarget

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/queue"
	"github.com/chronq/chronq/sink"
)

// The tests that need a server are in the module e2e.

func TestOldServersGetNoGuard(t *testing.T) {
	for version, want := range map[string]bool{"2.9.25": false, "2.11.9": false, "": false, "2.12.0-RC.1": true, "2.15.3": true, "3.0.0": true} {
		assert.Equal(t, want, checksBeforeLogging(version), version)
	}
}

// A stream keeps the ids across an upgrade of the forwarder.
func TestMessageIDsNeverChange(t *testing.T) {
	target, err := New("nats://host/a")
	require.NoError(t, err)
	assert.Equal(t, "af63dc4c8601ec73-42", target.messageID(&sink.Message{Salt: 0xff, Position: queue.Position{Epoch: 7, Index: 42}}))
}
