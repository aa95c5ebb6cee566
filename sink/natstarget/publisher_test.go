package natstarget

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

// The tests that need a server are in sink/e2e.

func TestOldServersGetNoGuard(t *testing.T) {
	for version, want := range map[string]bool{"2.9.25": false, "2.11.9": false, "": false, "2.12.0-RC.1": true, "2.15.3": true, "3.0.0": true} {
		assert.Equal(t, want, checksBeforeLogging(version), version)
	}
}
