//go:build unix

package tests

import (
	"io"
	"net/http"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/internal/check/testmodel"
)

func TestSIGTERMDrainsTheRealServer(t *testing.T) {
	// Each event repeats the model's name. With a long one, the reply overflows the
	// sockets' buffers, and so is sure to be under way until the test reads it.
	cmd := exec.CommandContext(t.Context(), build(t, runtime.GOARCH), "serve", "-m", testmodel.GGUF(t, "llama", dtype.Q80),
		"--port", "0", "--json", "--no-overlay", "--drain", "10m", "--alias", strings.Repeat("n", 100_000))
	cmd.Env, cmd.Stderr = append(cmd.Environ(), "JACQUARD_API_KEY="+serverKey), t.Output()
	stdout, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })
	server := awaitReplica(t, stdout)
	status := func(path, body string, headers ...string) int {
		status, _ := server.fetch(t, path, body, headers...)
		return status
	}
	assert.Equal(t, http.StatusOK, status("/health", "", "Authorization", ""))
	assert.Equal(t, http.StatusUnauthorized, status("/plan", "", "Authorization", ""))

	response, err := server.open(t.Context(), promptRoute, `{"prompt":"Warp","stream":true,"seed":1,"n":32}`)
	require.NoError(t, err)
	defer func() { _ = response.Body.Close() }()
	require.NoError(t, cmd.Process.Signal(syscall.SIGTERM))
	require.Eventually(t, func() bool { return status("/health", "") == http.StatusServiceUnavailable }, 50*time.Second, 10*time.Millisecond)
	assert.Equal(t, http.StatusServiceUnavailable, status(promptRoute, `{"prompt":"Weft"}`))
	assert.Equal(t, 1.0, server.metric(t, "slots_busy"))

	stream, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	assert.Regexp(t, `"index":31,.*"finish_reason":"(length|stop)".*\n\ndata: \[DONE\]\n\n$`, string(stream[len(stream)-1000:]))
	assert.NoError(t, cmd.Wait())
}
