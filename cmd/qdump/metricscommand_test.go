package main

import (
	"io"
	"net/http"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/internal/testq"
)

func TestMetricsCommandServesAQueueThatAppearsLater(t *testing.T) {
	dir := testq.Dir(t)
	p := start(t, "metrics", dir, "--metrics-addr", "127.0.0.1:0")
	waitForText(t, &p.stderr, "/metrics\n")
	base := regexp.MustCompile(`http://127\.0\.0\.1:\d+`).FindString(p.stderr.String())
	get := func(path string) (int, string) {
		response, err := http.Get(base + path)
		require.NoError(t, err)
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		require.NoError(t, err)
		return response.StatusCode, string(body)
	}

	status, _ := get("/healthz")
	assert.Equal(t, http.StatusServiceUnavailable, status)
	_, body := get("/metrics")
	assert.Contains(t, body, `chronq_queue_up{queue="`+dir+`"} 0`)

	testq.Write(t, dir, 7)
	status, _ = get("/healthz")
	assert.Equal(t, http.StatusOK, status)
	_, body = get("/metrics")
	assert.Contains(t, body, `chronq_queue_messages{queue="`+dir+`"} 7`)
	problems, err := promlint.New(strings.NewReader(body)).Lint()
	require.NoError(t, err)
	assert.Empty(t, problems)

	p.signal(syscall.SIGTERM)
	assert.Equal(t, exitSignal+int(syscall.SIGTERM), p.wait())
}
