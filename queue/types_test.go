package queue_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/chronq/chronq/internal/core"
	"github.com/chronq/chronq/queue"
)

func TestPublicLimitsAndErrorsMatchTheInternalOnes(t *testing.T) {
	assert.Equal(t, []int{core.MaxMessageSize, core.MaxBatchSize}, []int{queue.MaxMessageSize, queue.MaxBatchSize})
	err := fmt.Errorf("%w, %w", &core.DamageError{File: "f", Next: 2}, &core.GapError{Next: 3})
	damage, _ := errors.AsType[*queue.DamageError](err)
	gap, _ := errors.AsType[*queue.GapError](err)
	assert.Equal(t, &queue.DamageError{File: "f", Next: 2}, damage)
	assert.Equal(t, &queue.GapError{Next: 3}, gap)
	assert.NotErrorAs(t, err, new(*queue.RewindError))
	assert.ErrorAs(t, &core.RewindError{}, new(*queue.RewindError))
}
