//go:build unix

package tests

import (
	"net/http"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/internal/check/testmodel"
)

func TestHealthIs503OnceTheMappedFileIsCutShort(t *testing.T) {
	path := testmodel.GGUF(t, "llama", dtype.F32)
	server := startServer(t, "-m", path)
	statuses := func(body string) []int {
		reply, _ := server.fetch(t, promptRoute, body)
		health, _ := server.fetch(t, "/health", "")
		return []int{reply, health}
	}
	assert.Equal(t, []int{http.StatusBadRequest, http.StatusOK}, statuses(`{"prompt":""}`))
	require.NoError(t, os.Truncate(path, 0))
	assert.Equal(t, []int{http.StatusInternalServerError, http.StatusServiceUnavailable}, statuses(`{"prompt":"Warp"}`))
}
